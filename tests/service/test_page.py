"""The page in headless Chromium, with a fake camera that shows one of the bundled faces.

To make docs/page.png again:  QFACE_SCREENSHOT=docs/page.png pytest tests/service -k screenshot
"""

import os
import shutil
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from qface_torch import Gallery

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
PHONE = {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)> & Zoë"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(orl, scene, tmp_path_factory):
    camera = tmp_path_factory.mktemp("camera") / "face.mjpeg"
    scene((orl[4, 0], 220, 120, 2)).save(camera, "JPEG", quality=95)
    fake_camera = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*OFFLINE.split(), *fake_camera]
        )


@pytest.fixture
def new_file(tmp_path):
    Gallery("qface").save(tmp_path / "new.qface")
    return tmp_path / "new.qface"


@pytest.fixture
def visit(browser, serve, token):
    """Open the page of a file. Afterwards, it must have kept to its service, without an error."""
    page = browser.new_page()
    urls, faults, homes = [], [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    def open_page(file, fragment=f"#token={token}"):
        homes.append(serve(file))
        page.goto(f"{homes[0]}/{fragment}")
        return page

    yield open_page
    page.close()
    assert not faults
    assert all(url.removeprefix("blob:").startswith(homes[0]) for url in urls)
    assert not any(token in url.partition("#")[0] for url in urls)


def choose(page, content, name="photo.png"):
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": content})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_name_rename_and_remove_by_keyboard_on_a_phone(visit, new_file, orl, scene, png):
    page = visit(new_file)
    page.set_viewport_size(PHONE)
    expect(page.get_by_text("Nobody is enrolled yet")).to_be_visible()
    expect(page.get_by_text("A printed photo would pass")).to_be_visible()
    assert "token" not in page.url

    choose(page, png(scene((orl[0, 0], 60, 120, 2), (orl[4, 0], 380, 120, 2))))
    expect(page.locator(".box")).to_have_text(["Unknown", "Unknown"])
    page.locator("#camera").focus()
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".box")).to_have_text(["Unknown", MARKUP])
    expect(page.locator("#people .name")).to_have_text([MARKUP])
    expect(page.locator("#people .findings")).to_contain_text(f"{MARKUP} has only one photo")
    assert Gallery.load(new_file).people == [MARKUP] and fits(page)

    page.get_by_role("button", name=f"Rename {MARKUP}").press("Enter")
    page.keyboard.insert_text("W" * 150)
    page.keyboard.press("Enter")
    expect(page.locator("#people .name")).to_have_text(["W" * 150])
    assert fits(page)

    page.locator(".remove").press("Enter")
    page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert Gallery.load(new_file).people == ["W" * 150]
    for key in "Enter", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.get_by_text("Nobody is enrolled yet")).to_be_visible()
    expect(page.locator(".box")).to_have_text(["Unknown", "Unknown"])
    assert Gallery.load(new_file).people == []


def test_findings_that_arrive_under_a_dialog_do_not_take_its_button_away(visit, file):
    page, held = visit(file), []
    expect(page.get_by_text("nothing to fix").first).to_be_visible()
    page.route("**/api/check*", lambda route: held.append(route))
    page.reload()
    page.get_by_role("button", name="Remove p01").press("Enter")
    while not held:
        page.wait_for_timeout(10)
    with page.expect_response("**/api/check*") as answer:
        held[0].continue_()
    answer.value.finished()
    page.wait_for_timeout(100)  # in which the page would draw its list again
    page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(page.get_by_text("nothing to fix").first).to_be_visible()
    expect(page.get_by_role("button", name="Remove p01")).to_be_focused()


def test_the_camera_names_a_face_that_was_clicked(visit, new_file):
    page = visit(new_file)
    page.get_by_role("button", name="Turn on camera").click()
    page.locator(".box.unknown").click()
    page.get_by_label("Name", exact=True).fill("s5")
    page.get_by_role("button", name="Enrol").click()
    expect(page.locator(".box")).to_have_text(["s5"])
    track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    page.get_by_role("button", name="Turn off camera").click()
    expect(page.locator(".box")).to_have_count(0)
    assert track.evaluate("track => track.readyState") == "ended"


def test_a_dropped_photo_has_its_box_on_the_upright_face(visit, new_file, orl, scene):
    exif, jpeg = Image.Exif(), BytesIO()
    exif[0x0112] = 6  # stored on its side, as a phone does
    scene((orl[4, 0], 380, 60, 2)).rotate(90, expand=True).save(jpeg, "JPEG", exif=exif)
    page = visit(new_file)
    dropped = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "phone.jpg"));
            return transfer;
        }""",
        list(jpeg.getvalue()),
    )
    page.dispatch_event("#stage", "drop", {"dataTransfer": dropped})
    box, photo = page.locator(".box").bounding_box(), page.locator("#photo").bounding_box()
    zoom = photo["width"] / 640
    centre = [
        (box[start] + box[side] / 2 - photo[start]) / zoom
        for start, side in (("x", "width"), ("y", "height"))
    ]
    assert centre == pytest.approx([380 + 92, 60 + 125], abs=25)


def test_the_token_and_the_busy_and_error_states(visit, file, token, orl, png):
    page = visit(file, fragment="")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That token is wrong")).to_be_visible()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#totals")).to_have_text("4 people, 20 photos")

    choose(page, b"some text", "notes.png")
    expect(page.locator("#look-error")).to_contain_text("notes.png: is empty or not an image")

    page.get_by_role("button", name="Rename p00").click()
    page.get_by_label("Name", exact=True).fill("p01")
    file.chmod(0o400)
    page.get_by_role("button", name="Join them").click()
    expect(page.locator("#dialog-error")).to_contain_text("write-protected")
    page.keyboard.press("Escape")

    held = []
    page.route("**/api/identify*", lambda route: held.append(route))
    choose(page, png(orl[0, 7]))
    expect(page.locator("#status")).to_have_text("Looking for faces…")
    while not held:
        page.wait_for_timeout(10)
    held[0].abort()
    expect(page.locator("#look-error")).to_contain_text("The service does not answer")


@pytest.mark.skipif("QFACE_SCREENSHOT" not in os.environ, reason="it only redraws docs/page.png")
def test_screenshot(weights, visit, tmp_path, orl, png):
    gallery = Gallery("sface")
    for person, photos in (0, 5), (4, 4), (7, 5), (9, 1), (12, 3), (21, 5):
        gallery.enroll(f"Subject {person + 1}", list(orl[person, :photos]))
    gallery.save(tmp_path / "orl.qface")
    group = Image.new("L", (1000, 400), 45)
    for place, person in enumerate((21, 7, 1, 4)):
        face = Image.fromarray(orl[person, 6]).resize((207, 252), Image.Resampling.LANCZOS)
        group.paste(face, (32 + 243 * place, 60))
    page = visit(tmp_path / "orl.qface")
    page.set_viewport_size({"width": 1200, "height": 656})
    choose(page, png(group))
    expect(page.locator(".box")).to_have_text(["Subject 22", "Subject 8", "Unknown", "Subject 5"])
    expect(page.get_by_text("has only one photo")).to_be_visible()
    page.wait_for_timeout(500)  # for the photo to fade in
    shot = Image.open(BytesIO(page.screenshot())).convert("RGB")
    shot.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
        os.environ["QFACE_SCREENSHOT"], optimize=True
    )


def test_an_animation_is_shown_at_the_frame_that_has_the_face(visit, new_file, orl, scene):
    photo, gif = scene((orl[1, 0], 200, 100, 2)), BytesIO()
    Image.new("RGB", photo.size).save(gif, "GIF", save_all=True, append_images=[photo], loop=0)
    page = visit(new_file)
    upload = {"name": "a.gif", "mimeType": "image/gif", "buffer": gif.getvalue()}
    page.set_input_files("#file", upload)
    expect(page.locator("#faces canvas")).to_be_visible()
    middle = "canvas => canvas.getContext('2d').getImageData(48, 48, 1, 1).data[0]"
    assert page.locator("#faces canvas").evaluate(middle) > 60
