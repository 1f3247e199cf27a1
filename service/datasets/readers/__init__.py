"""One reader per format, each giving a `Table` of cells, the `Lines` of a matrix, or an `.npy` file.

Text and workbooks find their table through `layout.py`. Every `Table` then goes through `numbers.py`,
`roles.py` and `table.py`.
"""
