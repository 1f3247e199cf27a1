"""Readers that share no code with the exports."""

import io
from functools import partial

import dendropy
import pandas as pd

FORMATS = ["csv", "xlsx", "parquet"]
AWKWARD_NAMES = ["=1+1", "<script>", "$x$", "中国", "@SUM(A1)", "-2+3", 'say "a,b"', "a;=1", "it's_(x):[y]"]


def download(server, job, path, **query):
    return server.get(f"/v1/jobs/{job['id']}/{path}", **query)


def read_table(server, job, extension):
    reader = {
        "csv": pd.read_csv,
        "xlsx": partial(pd.read_excel, engine="openpyxl"),
        "parquet": pd.read_parquet,
    }[extension]
    return reader(io.BytesIO(download(server, job, f"table.{extension}").content))


def read_newick(server, job):
    text = download(server, job, "tree.newick").text
    return dendropy.Tree.get(data=text, schema="newick", rooting="force-rooted")
