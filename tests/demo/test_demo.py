import csv
import json
import smtplib
import socket
import string
import subprocess
import sys
from datetime import date
from email.message import EmailMessage

import httpx
import pytest

from podsteps.demo.mail import read_mail
from podsteps.demo.sales import made_up_sales
from podsteps.demo.services import serve
from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.http import Api, download
from podsteps.sources.records import to_table


@pytest.fixture
def demo(tmp_path):
    with serve(tmp_path) as services:
        yield services


def create_cocktail_api(services):
    return Api(f"{services.api_url}/api/json/v1/secret/")


def fetch_all_drinks(services):
    api = create_cocktail_api(services)
    return [
        drink
        for initial in string.ascii_lowercase + string.digits
        for drink in api.records("search.php", {"f": initial}, at="drinks", nothing=["no data found"])
    ]


def get_ingredients(drink):
    return [drink[f"strIngredient{n}"] for n in range(1, 16) if (drink[f"strIngredient{n}"] or "").strip()]


def send_mail(services, subject, body, subtype="plain"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "airflow@example.com", "team@example.com", subject
    message.set_content(body, subtype=subtype)
    with smtplib.SMTP("127.0.0.1", services.smtp_port, local_hostname="test") as smtp:
        smtp.send_message(message)


@pytest.mark.parametrize("day", [date(2010, 12, 4), date(2031, 2, 2), date.min, date.max])
def test_sales_have_the_irregularities_of_real_data(day):
    text = made_up_sales(day)
    lines = list(csv.DictReader(text.splitlines()))
    assert text == made_up_sales(day) != made_up_sales(date(2020, 1, 1))
    assert 200 < len(lines) < 500
    assert len(set(text.splitlines())) <= len(lines)
    assert {line["InvoiceDate"][:10] for line in lines} == {str(day)}
    assert {(line["InvoiceNo"][0] == "C", int(line["Quantity"]) < 0) for line in lines} == {
        (True, True),
        (False, False),
    }
    assert {line["CustomerID"][-2:] for line in lines} == {"", ".0"}
    assert all(line["Country"].startswith("Made-up") for line in lines)


def test_sales_have_the_real_header(shared):
    real = (shared / "data/online-retail/2010-12-01.csv").read_text()
    assert made_up_sales(date(2010, 12, 1)).splitlines()[0] == real.splitlines()[0]


def test_sales_are_served(demo, tmp_path):
    download(f"{demo.api_url}/sales/2024-03-02.csv", tmp_path / "day.csv")
    assert (tmp_path / "day.csv").read_text("utf-8") == made_up_sales(date(2024, 3, 2))
    with pytest.raises(NotFoundError):
        download(f"{demo.api_url}/sales/2024-02-30.csv", tmp_path / "day.csv")


def test_synthetic_drinks_cover_edge_cases_and_no_path_is_logged(demo, capfd):
    drinks = fetch_all_drinks(demo)
    names = [drink["strDrink"] for drink in drinks]
    assert len({drink["idDrink"] for drink in drinks}) == len(drinks) == 30
    assert "404" in names
    assert {",", '"', "'", "è"} <= set("".join(names))
    assert any(len(set(get_ingredients(drink))) < len(get_ingredients(drink)) for drink in drinks)
    assert any((drink["strMeasure1"] or "").endswith(" ") for drink in drinks)
    assert capfd.readouterr() == ("", "")


def test_a_search_by_initial_finds_all_drinks_of_a_file(shared, tmp_path):
    with serve(tmp_path, drinks=shared / "data/cocktaildb/drinks.json") as services:
        drinks = fetch_all_drinks(services)
    assert to_table(drinks).shape == (574, 51)
    assert sum(len(get_ingredients(drink)) for drink in drinks) == 2264


def test_a_random_drink_can_be_looked_up_and_searched(demo):
    api = create_cocktail_api(demo)
    [drink] = api.get("random.php")["drinks"]
    assert api.get("lookup.php", {"i": drink["idDrink"]}) == {"drinks": [drink]}
    assert drink in api.get("search.php", {"s": drink["strDrink"].upper()})["drinks"]
    by_ingredient = api.records("filter.php", {"i": drink["strIngredient1"]}, at="drinks")
    assert drink["idDrink"] in [match["idDrink"] for match in by_ingredient]


def test_each_endpoint_has_the_empty_value_of_the_real_api(demo):
    api = create_cocktail_api(demo)
    assert api.get("lookup.php?i=1") == api.get("search.php?f=x") == {"drinks": None}
    assert api.get("search.php?f=0") == {"drinks": "no data found"}
    assert api.get("filter.php?i=Sand") == {"drinks": "None Found"}
    with pytest.raises(PermanentError, match="is empty"):
        api.get("search.php?f=ab")


def test_the_gallery_is_deterministic_and_validates_the_day(demo):
    api = Api(demo.api_url)
    response = api.get("gallery", {"day": date(2024, 1, 6)})
    assert response == api.get("gallery?day=2024-01-06")
    artwork = response["artworks"][0]
    assert list(artwork) == ["date_acquired", "artist", "title", "details"]
    assert (artwork["date_acquired"], list(artwork["details"])) == ("2024-01-06", ["type", "dimensions"])
    with pytest.raises(PermanentError, match="400"):
        api.get("gallery?day=soon")


def test_mail_is_read_oldest_first_and_persists_after_the_server_stops(tmp_path):
    assert read_mail(tmp_path / "mail") == []
    subjects = [f"Échec {number}" + " of a long name" * 9 for number in range(12)]
    with serve(tmp_path / "mail") as services:
        for subject in subjects:
            send_mail(services, subject, "Première\nligne")
    messages = read_mail(tmp_path / "mail")
    assert [mail.subject for mail in messages] == subjects
    assert (messages[0].to, messages[0].body) == ("team@example.com", "Première\nligne")


def test_html_mail_is_served_as_text_with_its_links(demo):
    html = '<style>p {}</style><p>a &lt; b</p><p>See <a href="http://ui/log?a=1&amp;b=2">the log</a></p>'
    send_mail(demo, "Failed", html, "html")
    [mail] = Api(demo.api_url).get("mail")
    assert list(mail) == ["date", "to", "subject", "body"]
    assert mail["body"] == "a < b\nSee the log <http://ui/log?a=1&b=2>"


def test_stopping_frees_the_ports_though_a_client_is_idle(tmp_path):
    with serve(tmp_path) as first:
        port = httpx.URL(first.api_url).port
        idle = socket.create_connection(("127.0.0.1", port))
    with idle, serve(tmp_path, api_port=port, smtp_port=first.smtp_port) as second:
        assert second == first


def test_a_port_in_use_or_an_invalid_drinks_file_is_named(demo, tmp_path):
    with pytest.raises(PermanentError, match=str(demo.smtp_port)), serve(tmp_path, smtp_port=demo.smtp_port):
        pass
    (tmp_path / "menu.json").write_text(json.dumps([1]))
    with pytest.raises(PermanentError, match=r"menu\.json"), serve(tmp_path, drinks=tmp_path / "menu.json"):
        pass


def test_the_command_serves_on_loopback_until_sigterm(tmp_path):
    command = [sys.executable, "-m", "podsteps.demo", "--mail", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[3].rstrip(",")
            assert url.startswith("http://127.0.0.1:")
            assert Api(url).get("health") == {"status": "ok"}
        finally:
            process.terminate()
    assert process.returncode == 0


def test_an_s3_client_lists_the_bucket_and_reads_part_of_a_file(demo):
    from pyarrow import fs

    s3 = fs.S3FileSystem(anonymous=True, endpoint_override=demo.api_url, region="us-east-1")
    files = s3.get_file_info(fs.FileSelector("vendor-drop"))
    expected = made_up_sales(date.fromisoformat(files[-1].base_name[6:16])).encode()
    assert (len(files), files[-1].size) == (7, len(expected))
    with s3.open_input_file(files[-1].path) as file:
        assert (file.read_at(20, 100), file.read()) == (expected[100:120], expected)
    assert s3.get_file_info("vendor-drop/absent.csv").type == fs.FileType.NotFound


def test_the_help_desk_needs_a_token_that_only_its_client_gets(demo):
    grant = {"grant_type": "client_credentials"}
    with httpx.Client(base_url=f"{demo.api_url}/helpdesk/", trust_env=False) as client:
        assert client.get("tickets").status_code == 401
        assert client.post("oauth/token", data=grant, auth=("made-up-client", "wrong")).status_code == 401
        token = client.post("oauth/token", data=grant, auth=("made-up-client", "made-up-secret")).json()
        client.headers["Authorization"] = f"Bearer {token['access_token']}"
        assert client.get("tickets").json()["next"] == "/helpdesk/tickets?page=2"
        assert client.get("tickets/26/comments").status_code == 404
