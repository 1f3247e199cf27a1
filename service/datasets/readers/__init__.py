"""One reader per format. The text formats share `numbers.py`, `roles.py` and `table.py`."""
