from concurrent.futures import ThreadPoolExecutor

TABLE = "x,y\n1,2\n3,5\n4,9\n"


def upload(server, key, content=TABLE):
    headers = {"Idempotency-Key": key}
    return server.http.post("/v1/datasets?filename=keyed.csv", content=content, headers=headers)


def found(server, key):
    return [dataset["id"] for dataset in server.get("/v1/datasets", key=key).json()["items"]]


def test_one_key_makes_one_dataset_and_one_folder(api):
    before = set((api.data_dir / "datasets").iterdir())
    with ThreadPoolExecutor(3) as threads:
        ids = {reply.json()["id"] for reply in threads.map(lambda _: upload(api, "once"), range(4))}
    assert list(ids) == found(api, "once")
    assert {folder.name for folder in set((api.data_dir / "datasets").iterdir()) - before} == ids


def test_a_key_is_refused_for_another_file_and_free_once_its_dataset_is_deleted(api):
    first = upload(api, "reused")
    assert upload(api, "reused", TABLE + "7,1\n").json()["code"] == "idempotency_key_reused"
    api.http.delete(first.headers["location"])
    assert found(api, "reused") == []
    assert upload(api, "reused", TABLE + "7,1\n").json()["n_rows"] == 4
