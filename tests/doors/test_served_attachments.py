"""Files through our own protocol: sent with a message, and read back by their owner and by approvers."""

import base64

import pytest

from tests.server.support import on_fastapi, on_flask

from .support import PDF, data_url, image, recording_server


def send(shop, message, *attachments):
    return shop.request(
        "POST", "/v1/chat", {"message": message, "thread_id": "t", "attachments": attachments}
    )


@pytest.mark.parametrize("framework", [on_fastapi, on_flask])
def test_a_file_is_its_owners_until_an_approval_opens_it(closed_shop, framework):
    shop = closed_shop.serve(framework)
    large = PDF + bytes(2_000_000)
    files = [{"data": data_url(image())}, {"name": '发票"\r\n.pdf', "data": base64.b64encode(large).decode()}]
    result = send(shop, "", *files).json()
    assert result["answer"] == "I see 1 image."
    photo, invoice = result["messages"][0]["attachments"]

    def fetch(file, user, thread="t"):
        return shop.request("GET", f"/v1/attachments/{file['id']}", user=user, params={"thread_id": thread})

    def readers():
        return [user for user in ("ann", "bob", "mia", "sam", "nobody") if fetch(photo, user).is_success]

    download = fetch(invoice, "ann")
    assert (download.content, download.headers["content-type"]) == (large, "application/pdf")
    assert download.headers["content-disposition"] == "attachment; filename*=UTF-8''%E5%8F%91%E7%A5%A8%22.pdf"
    assert readers() == ["ann"]
    [approval] = send(shop, "refund it").json()["approvals"]
    case = shop.request("GET", f"/v1/approvals/{approval['id']}", user="mia").json()
    assert case["messages"][0]["attachments"] == [photo, invoice]
    assert readers() == ["ann", "mia", "sam"]
    shop.request("POST", "/v1/chat", {"message": "Hello", "thread_id": "bobs"}, "bob")
    assert fetch(photo, "bob", "bobs").status_code == 404


def test_neither_a_url_nor_a_path_is_opened(shop, tmp_path):
    (tmp_path / "secret.txt").write_text("SECRET")
    with recording_server() as (url, requests):
        for file in ({"data": f"{url}/a.png"}, {"url": url}, {"data": f"{tmp_path}/secret.txt"}, url):
            assert send(shop, "Look", file).status_code == 422
    assert send(shop, "Look", {"name": "a.html", "data": data_url(b"<script>")}).status_code == 422
    assert (requests, shop.agent.threads("ann")) == ([], [])


def test_the_body_has_a_limit(closed_shop):
    shop = closed_shop.serve(max_upload_bytes=10_000)
    assert send(shop, "Look", {"data": data_url(PDF + bytes(10_000))}).status_code == 413
