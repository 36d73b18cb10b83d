"""The path of an event in Python: checked, passed through each stage, and made into output."""
