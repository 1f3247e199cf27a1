"""What an admin does leaves a trace, for the user and in the log."""

from tests.service.accounts.people import acting_with, new_user
from tests.service.helpers import cancel, start_endless


def tokens_of(user):
    return user.get(f"/v1/users/{user.name}/tokens").json()


def test_a_token_from_an_admin_outlives_its_revocation_and_that_admin(server, owner):
    admin, tokens = new_user(server, "admin", is_admin=True), f"/v1/users/{owner.name}/tokens"
    issued = admin.http.post(tokens, json={"name": "a look"}).json()
    assert tokens_of(owner)["issued_by_admins"][0]["revoked_at"] is None
    borrowed = acting_with(server, issued["token"])
    borrowed.get("/v1/datasets")
    assert borrowed.http.delete(f"{tokens}/{issued['id']}").status_code == 204
    assert server.http.delete(f"/v1/users/{admin.name}").status_code == 204
    owner.http.post(tokens, json={"name": "my own"}).raise_for_status()

    listed = tokens_of(owner)
    assert [token["name"] for token in listed["items"]] == ["my own", "first"]
    trace, first = listed["issued_by_admins"]
    assert (trace["id"], trace["name"], trace["issued_by"]) == (issued["id"], "a look", admin.name)
    assert trace["created_at"] <= trace["last_used_at"] <= trace["revoked_at"]
    assert (first["name"], first["issued_by"], first["revoked_at"]) == ("first", "admin", None)
    assert server.http.delete(f"/v1/users/{owner.name}").status_code == 204


def test_each_act_of_an_admin_is_logged(server, owner, points, tmp_path):
    admin, user = new_user(server, "admin", is_admin=True), f"/v1/users/{owner.name}"
    issued = admin.http.post(f"{user}/tokens", json={"name": "100%s"}).json()
    admin.http.delete(f"{user}/tokens/{issued['id']}")
    admin.http.patch(user, json={"max_jobs": 3})
    grant = admin.http.post("/v1/grants", json={"user": owner.name, "path": str(tmp_path)}).json()
    admin.http.delete(f"/v1/grants/{grant['id']}")
    job = start_endless(server, points)
    admin.http.post(f"/v1/queue/{job['id']}/cancel")
    cancel(server, job)
    admin.http.delete(user)
    admin.http.delete(user)

    acts = [line.partition(f"Admin {admin.name} ")[2] for line in server.log.splitlines()]
    assert list(filter(None, acts)) == [
        f"issued the token {issued['id']}, '100%s', to {owner.name}.",
        f"revoked the token {issued['id']} of {owner.name}.",
        f'changed the user {owner.name}: {{"max_jobs":3}}.',
        f"granted {owner.name} the folder '{tmp_path}'.",
        f"revoked the grant of '{tmp_path}' to {owner.name}.",
        f"cancelled the job {job['id']}.",
        f'changed the user {owner.name}: {{"disabled":true}}.',
        f"removed the user {owner.name}.",
    ]
    assert f'Admin admin added the user {admin.name}, with a first token: {{"is_admin":true' in server.log
    assert issued["token"] not in server.log
