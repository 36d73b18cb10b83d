from stream_resample.events.tables import ArrayTable, ListTable

__all__ = ["ArrayTable", "ListTable"]
