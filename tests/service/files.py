"""Files in each format, made by libraries other than those that read them."""

import io
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
import xlwt


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(extension, **sheets):
    """Each sheet is a list of rows, with None for an empty cell."""
    if extension == "ods":
        buffer = io.BytesIO()
        with pd.ExcelWriter(buffer, engine="odf") as writer:
            for name, rows in sheets.items():
                frame = pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object)
                frame.to_excel(writer, sheet_name=name, header=False, index=False)
        return buffer.getvalue()
    book = xlwt.Workbook() if extension == "xls" else openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.add_sheet(name) if extension == "xls" else book.create_sheet(name)
        for number, row in enumerate(rows):
            if extension == "xls":
                for place, value in enumerate(row):
                    sheet.write(number, place, value)
            else:
                sheet.append(row)
    return written(book.save)


def with_member(archive, name, change):
    """A zip file with one member changed."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as old,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return buffer.getvalue()


def npz(**arrays):
    return written(lambda file: np.savez_compressed(file, **arrays))


def mat(**arrays):
    return written(lambda file: scipy.io.savemat(file, arrays, do_compression=True))


def mat73(change=None, **arrays):
    """As MATLAB writes it: transposed, in chunks, behind a header of 512 bytes."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            item = file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            item.attrs["MATLAB_class"] = np.bytes_("single" if item.dtype == "f4" else "double")
        if change:
            change(file)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + buffer.getvalue()[128:]
