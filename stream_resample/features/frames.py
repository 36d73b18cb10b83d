from stream_resample.events.frames import frame_table, series_table

__all__ = ["frame_table", "series_table"]
