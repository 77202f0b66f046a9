"""Both errors of redaction, and its speed.

    python -m benchmarks.redaction [--show]

Missed: made-up secrets, in every combination of some names and layouts that a script lists.
False: what is replaced in the public logs and skills of ../shared/data and is no secret.
A model labelled those values, and redaction_secrets.json has digests of the ones that it took for a
secret or a sample of one. Any other counts as false. `--show` lists them, and the misses.
"""

import argparse
import hashlib
import json
import random
import string
import time
from collections import Counter
from pathlib import Path

from etude import read_episodes
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError

DATA = Path(__file__).resolve().parents[2] / "shared/data"
LABELS = Path(__file__).with_name("redaction_secrets.json")
MEGABYTE = 1_000_000

KEY_NAMES = """STRIPE_KEY AZURE_OPENAI_KEY SUPABASE_SERVICE_ROLE_KEY GITHUB_PAT API_KEY_PROD
    SECRET_KEY_OLD GITHUB_TOKEN_BOT client_secret accessToken x-api-key mailgun_key 访问令牌"""
PASSWORD_NAMES = "DB_PW DB_PASSWORD_2 SMTP_PASS password adminPassword db.passwd 密码"
LAYOUTS = {
    "environment": "PORT=80\nNAME=VALUE\n",
    "export": 'export NAME="VALUE"',
    "coloured": "\x1b[01;31m\x1b[KNAME\x1b[m\x1b[K=VALUE",
    "yaml": "app:\n  NAME: VALUE\n  port: 80\n",
    "yaml, nested": "NAME:\n  value: VALUE\nport: 80\n",
    "yaml, block": "NAME: |\n  VALUE\nport: 80\n",
    "kubernetes": "env:\n- name: NAME\n  value: VALUE\n",
    "json": '{"NAME": "VALUE"}',
    "json, nested": '{"NAME": {"live": "VALUE"}}',
    "json, record": '[{"Value": "VALUE", "Name": "NAME"}]',
    "json, pairs": '[["NAME", "VALUE"], ["port", "80"]]',
    "json, columns": '{"columns": ["id", "NAME"], "rows": [[1, "VALUE"]]}',
    "json lines": '{"id": 1}\n{"id": 2, "NAME": "VALUE"}',
    "python": "{'id': 1, 'NAME': 'VALUE'}",
    "python, pairs": "[('NAME', 'VALUE')]",
    "csv": "id,NAME,role\n1,VALUE,admin\n",
    "csv, pairs": "name,value\nNAME,VALUE\n",
    "psql": " id | NAME\n----+------\n  1 | VALUE\n",
    "markdown, pairs": "| Name | Value |\n|---|---|\n| NAME | VALUE |\n",
    "columns": "USER    NAME\nann     VALUE\n",
    "xml": "<NAME>VALUE</NAME>",
    "xml, attributes": '<add key="NAME" value="VALUE"/>',
    "sentence": "The NAME is VALUE, thanks.",
}
RECORD = {"key": "SHOP-NUMBER", "token": "ETH", "max_tokens": 4096, "title": "Rotate the key"}
SPEED_SAMPLES = {
    "plain prose": "Order NUMBER was sent on Monday, and it should arrive within the week.\n",
    "prose about keys": "The key is in the token, and each token has a key for owner NUMBER.\n",
    "code about keys": "    token = tokens[key] if key in cache else next_token(key, NUMBER)\n",
    "code about passwords": "    login(NUMBER, password=password, api_key=settings.api_key)\n",
    "json about keys": json.dumps(RECORD) + ",",
}


class Listening(Redactor):
    """Notes each value that it replaces."""

    def __init__(self):
        super().__init__(b"benchmark")
        self.replaced = set()

    def marker(self, secret):
        self.replaced.add(secret)
        return super().marker(secret)


def planted():
    """Yield the layout, the text and the secret of each combination."""
    chance = random.Random(0)

    def drawn(letters, length):
        return "".join(chance.choices(letters, k=length))

    for layout, template in LAYOUTS.items():
        keys = [
            (name, value)
            for name in KEY_NAMES.split()
            for value in (
                drawn(string.ascii_letters + string.digits, 32),
                drawn("0123456789abcdef", 40),
            )
        ]
        passwords = [
            (name, value)
            for name in PASSWORD_NAMES.split()
            for value in (f"{drawn(string.ascii_lowercase, 6)}22", drawn(string.ascii_lowercase, 9))
        ]
        for name, value in keys + passwords:
            yield layout, template.replace("NAME", name).replace("VALUE", value), value


def missed(show):
    redactor, cases = Redactor(), list(planted())
    misses = [(layout, text) for layout, text, secret in cases if secret in redactor.text(text)]
    for _, text in misses if show else ():
        print("missed", repr(text))
    by_layout = Counter(layout for layout, _ in misses)
    return {"planted": len(cases), "missed": len(misses), "missed_by_layout": by_layout}


def public_episodes():
    for path in sorted([*DATA.glob("runs/*.jsonl"), DATA / "coding"]):
        try:
            yield from read_episodes(path)
        except EtudeError as error:
            print(error)


def digest(value):
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:12]


def false_ones(show):
    """Return, for the logs and for the skills, the distinct values that were replaced."""
    secrets = set(json.loads(LABELS.read_text()))
    lines = (DATA / "skills/skills.jsonl").read_text(encoding="utf-8").split("\n")
    skills = [json.loads(line)["text"] for line in lines if line]
    episodes = list(public_episodes())
    sets = {
        "logs": (Redactor.episode, episodes, sum(len(e.model_dump_json()) for e in episodes)),
        "skills": (Redactor.text, skills, sum(map(len, skills))),
    }
    figures = {}
    for name, (redact, items, size) in sets.items():
        redactor, started = Listening(), time.process_time()
        changed = sum(redact(redactor, item) != item for item in items)
        seconds = time.process_time() - started
        false = sorted(value for value in redactor.replaced if digest(value) not in secrets)
        for value in false if show else ():
            print("false", name, digest(value), repr(value[:70]))
        figures[name] = {
            "count": len(items),
            "megabytes": round(size / MEGABYTE, 1),
            "changed": changed,
            "values_replaced": len(redactor.replaced),
            "false": len(false),
            "seconds_a_megabyte": round(seconds * MEGABYTE / size, 3),
        }
    return figures


def speeds():
    """Return the CPU seconds for a megabyte of each kind of text, with one secret at its end."""
    figures = {}
    for name, sample in SPEED_SAMPLES.items():
        count = MEGABYTE // len(sample.replace("NUMBER", "10000"))
        text = "".join(sample.replace("NUMBER", str(10_000 + line)) for line in range(count))
        if name.startswith("json"):
            text = f'[{text}{{"password": "hunter22"}}]'
        else:
            text += "password=hunter22"
        started = time.process_time()
        assert "hunter22" not in Redactor().text(text)
        figures[name] = round(time.process_time() - started, 3)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="list the misses and the false ones")
    show = parser.parse_args().show
    figures = missed(show) | {"seconds_a_megabyte": speeds()}
    print(json.dumps(figures | (false_ones(show) if DATA.is_dir() else {}), ensure_ascii=False))


if __name__ == "__main__":
    main()
