"""Signing in, waiting, sharing and managing, in a real browser."""

import re

from playwright.sync_api import expect

from tests.service.helpers import ENDLESS, blobs, cancel, start_endless


def test_a_bookmark_survives_signing_in_and_the_token_is_not_kept(window, site):
    visitor, dataset = window(), site.upload("x,y\n1,2\n3,5\n", "kept.csv")
    visitor.open(f"datasets/{dataset['id']}")
    with visitor.refused(401):
        visitor.field("Token").fill("wrong")
        visitor.button("Sign in").click()
        expect(visitor.page.get_by_role("alert")).to_contain_text("not a token")
    visitor.sign_in(site.token, f"datasets/{dataset['id']}")
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text("kept.csv")
    (cookie,) = visitor.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert site.token not in str(visitor.context.storage_state())

    visitor.button("Sign out").click()
    expect(visitor.field("Token")).to_be_visible()
    assert visitor.context.cookies() == []


def test_a_job_shows_its_place_and_progress_and_is_cancelled(admin, site):
    page, dataset = admin.page, site.upload(blobs())
    ahead = start_endless(site, dataset)
    job = site.submit(dataset, "gmm", **ENDLESS)
    try:
        admin.open("admin")
        expect(page.get_by_role("region", name="Unfinished jobs").locator(".badge")).to_have_text(
            ["running", "queued"]
        )
        admin.open(f"jobs/{job['id']}")
        expect(page.get_by_role("heading", name="Number 1 in the queue")).to_be_visible()
        cancel(site, ahead)
        expect(page.get_by_role("heading", name="Iterate")).to_be_visible()
        admin.button("Cancel").click()
        expect(page.get_by_text("This job was cancelled")).to_be_visible()
    finally:
        cancel(site, ahead)
        cancel(site, job)

    admin.open("jobs")
    admin.button("Delete the job").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("The job is deleted.")).to_be_visible()
    assert site.http.get(f"/v1/jobs/{job['id']}").status_code == 404


def test_a_new_user_sees_what_is_shared_and_manages_their_tokens(admin, window):
    admin.open("admin")
    admin.field("New user's name").fill("user1")
    admin.button("Add").click()
    token = admin.page.locator("dialog pre").inner_text()
    admin.open()
    admin.button("Irises").click()
    expect(admin.field("Scaling")).to_have_value("none")
    admin.run()
    admin.button("Share").click()
    admin.field("User's name").fill("user1")
    admin.page.keyboard.press("Enter")
    expect(admin.button("Withdraw from user1")).to_be_visible()

    reader = window(viewport={"width": 360, "height": 700}, color_scheme="dark")
    page = reader.page
    reader.sign_in(token, "jobs?whose=shared")
    page.get_by_role("link", name="k-means").click()
    reader.show_figure("Scatter")
    expect(page.get_by_role("rowheader", name="Petal width (cm)")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for owners_only in ("Share", "Delete", "Adjust", "Server"):
        expect(page.get_by_text(owners_only, exact=True)).to_have_count(0)

    reader.open("account")
    reader.field("What a new token is for").fill("laptop")
    reader.button("Make a token").click()
    reader.button("Close").click()
    expect(reader.button("Revoke laptop")).to_be_visible()
    issued = page.get_by_role("region", name="Tokens issued by admins").locator("tbody tr")
    expect(issued).to_have_text([re.compile("first.*admin")])
    with reader.refused(401):
        reader.button("Revoke first").click()
        reader.button("Revoke", exact=True).click()
        expect(reader.field("Token")).to_be_visible()
