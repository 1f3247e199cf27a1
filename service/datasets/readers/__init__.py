"""One reader per format, each giving a `ParsedTable`, `MatrixLines` or an `.npy` file.

Text and workbooks find their table through `layout.py`. Every `ParsedTable` then goes through `numbers.py`,
`roles.py` and `table.py`.
"""
