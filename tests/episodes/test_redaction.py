import ast
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etude import read_episodes
from etude.episodes.episode import Call, Episode, ToolDefinition, Turn
from etude.episodes.redaction import Redactor, is_redacted

REDACTOR = Redactor(b"key")
RANDOM = "q7Zp3Lm9Xv2Rt8Bn4Kc6Wd1Yh5Jf0GsAeUi3"
PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow+/IBAAKC\nAQEA7bq9==\n-----END RSA PRIVATE KEY-----"

# Put together here, so that no scanner takes this file for a leak.
KEYS = [
    *(start + RANDOM for start in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_")),
    *(start + RANDOM for start in ("glpat-", "xoxb-12-", "AIza", "hf_", "npm_", "ya29.")),
    "AKIA" + RANDOM[:16].upper(),
    f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    PEM,
]
IN_CONTEXT = [
    *(("use {} for this", key) for key in KEYS),
    ("我的密钥{}不能用", KEYS[0]),
    ("first\n{}\nlast", KEYS[3]),
    ("postgres://app:{}@db.internal:5432/shop", "p@ss:w0rd"),
    ("redis://:{}@cache:6379", "hunter22"),
    ("curl -H 'Authorization: Bearer {}' localhost", RANDOM),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ('curl -H "X-Api-Key: {}" localhost', RANDOM),
    ("Cookie: {}\nHost: shop", "sid=abc123def; theme=dark"),
    ("curl -u ann:{} localhost", "swordfish"),
    ("mysql -u root -p{} shop", "swordfish"),
    ("redis-cli -h db -a {} ping", "swordfish"),
    ("docker login -u ann -p {}", "swordfish"),
    ("deploy --password {} --fast", "swordfish"),
    ("deploy --api-key={} --fast", RANDOM),
    ("export DB_PASSWORD={}", "swordfish"),
    ("PGPASSWORD={} psql", "a&b#c(1"),
    ("AWS_SECRET_ACCESS_KEY={}\n", "wJal/K7MDENG+bPxRfiCY"),
    ("aws_secret_access_key = {}\n", "wJal/K7MDENG+bPxRfiCY"),
    ("GITEA_TOKEN={}", "abcdefghij"),
    ("db:\n  password: {}\n  port: 5432", "swordfish"),
    ("host=db password={} port=5432", "swordfish"),
    ("Server=db;Pwd={};Database=shop", "hunter22"),
    ("/login?access_token={}&page=2", RANDOM),
    ('client_secret = "{}"', "correct horse battery"),
    ("{{'user': 'ann', 'password': '{}'}}", "swordfish"),
    ('curl -d "{{\\"password\\":\\"{}\\"}}" localhost', "swordfish"),
    ("<password>{}</password>", "swordfish"),
    ("My password is {}.", "hunter22"),
    ("My API key is {}, thanks", RANDOM),
    ("我的密码是{}，谢谢", "hunter22"),
    ("密码：{}", "swordfish"),
    ("Pay with {}, please", "4242424242424242"),
    ("card {} exp 12/30", "5555 5555 5555 4444"),
    ("卡号{}。", "4111-1111-1111-1111"),
    ("amex {}", "378282246310005"),
    ("the cvv is {}", "123"),
    *(("card {}.", gap.join(["4242"] * 4)) for gap in (".", "_", "/", " - ", "\u00a0", "\u3000")),
    *(
        (f"{name}={{}}", RANDOM)
        for name in (
            *("STRIPE_KEY", "AZURE_OPENAI_KEY", "DB_PW", "GITHUB_PAT", "API_KEY_PROD", "KEY"),
            *("DB_PASSWORD_2", "SECRET_KEY_OLD", "GITHUB_TOKEN_BOT", "stripeKey", "PGPASSWORD"),
        )
    ),
    ("DB_PASSWORD_PROD={}", "swordfish"),
    ("password_old: {}", "hunter22"),
    ("When billing is down, use the key {}.", RANDOM),
    ("\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K={}\x1b[0m", RANDOM),
    ("\x1b[34mpassword\x1b[0m: \x1b[32m{}\x1b[0m", "hunter22"),
    # Beside its name.
    ("env:\n- name: DB_PASSWORD\n  value: {}\n- name: PORT\n  value: eighty", "swordfish"),
    ('env:\n  - value: "{}"\n    name: DB_PASSWORD\n  - name: A\n    value: b', "swordfish"),
    ("Name: /prod/db/password\nType: SecureString\nValue: {}", "swordfish"),
    ("{{'name': 'DB_PASSWORD', 'value': '{}'}}", "swordfish"),
    ('<add key="ApiKey" value="{}"/>', "abcdef12"),
    ("<name>db.password</name><value>{}</value>", "swordfish"),
    ("[('user', 'ann'), ('password', '{}')]", "hunter22"),
    ('getenv("STRIPE_KEY", "{}")', RANDOM),
    ("NAME          VALUE\nDB_PASSWORD   {}\nDB_HOST       primary", "swordfish"),
    ("| GITHUB_PAT | {} |\n| DB_HOST | primary |", RANDOM),
    ("name,value\nDB_PASSWORD,{}\nDB_HOST,primary", "hunter22"),
    # Under its name.
    ("secrets:\n  billing:\n    live: {}\n    type: restricted\nregion: europe", "swordfish"),
    ("api_keys:\n- {}\nhosts:\n- primary", "abcdef12"),
    ("password: >-\n  {}\nuser: annabel", "correct horse"),
    ("     7\tsecrets:\n     8\t  db: {}\n     9\tport: eighty", "hunter22"),
    ("apiVersion: v1\ndata:\n  db: {}\nkind: Secret\nmetadata:\n  name: billing", "c3dvcmRmaXNo"),
    ("[credentials]\nuser = annabel\nprod = {}\n\n[server]\nmode = public", "hunter22"),
    ("got {{'secrets': {{'db': '{}', 'type': 'opaque'}}, 'mode': 'public'}}", "hunter22"),
    ('got {{\n  "secrets": {{\n    "db": "{}"\n  }},\n  "mode": "public"\n}}', "hunter22"),
    # In its column.
    ('\ufeffuser,note,password\r\nann,"a, b",{}\r\n', "swordfish"),
    ("user;password;role\nann;{};admin", "swordfish"),
    ("user\tapi_key\nann\t{}", "abcdef12"),
    (" id | password | role\n----+----------+------\n  1 | {} | admin\n(1 row)", "swordfish"),
    ("| User | Stripe key |\n|---|---|\n| ann | {} |", RANDOM),
    ("USER   TOKEN   ROLE\nann    {}   admin", RANDOM),
    ("用户,密码\n张伟,{}", "芝麻开门"),
    ("密钥:\n  生产: {}", "abcdef12"),
]
ORDINARY = [
    "Order #W2378156 for yusuf_rossi_9620, yusuf@example.com, paid by credit_card_9513926",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, run 123e4567-e89b-12d3-a456-426614174000",
    "order 4242424242424242, tracking number: 4111111111111111, at 1735689600000000",
    "4242424242424241 fails the checksum, and 0.4242424242424242 is a fraction",
    json.dumps({"order_id": "4242424242424242", "items": [4111111111111111], "max_tokens": 4096}),
    json.dumps(dict.fromkeys(("next_page_token", "pageToken", "cursor", "NextToken"), RANDOM)),
    json.dumps(dict.fromkeys(("idempotency_key", "key", "continuation_token", "etag"), RANDOM)),
    json.dumps({"token": "ETH", "password": "", "has_password": "sure", "secret_name": "db-main"}),
    json.dumps({"password": {"type": "string"}, "author": "ann1234567890", "pin": "top"}),
    f"/items?page_token={RANDOM}&cursor={RANDOM} NEXT_PAGE_TOKEN={RANDOM}",
    "def login(password: str, token=None):\n    return check(password=password, token=get_token())",
    'self.password = value\napi_key = os.environ["API_KEY"]\nsecret = settings.secret',
    'password = input("Password: ") or getpass("Again: ")',
    "API_KEY=$API_KEY PASSWORD=${PASSWORD} TOKEN=<your token> PWD=/home/ann/shop",
    "I forgot my password and the password is wrong. Invalid password: try again later.",
    "git@github.com:ann/shop.git http://localhost:8000/@ann pip install scikit-learn task-runner",
    "PAD_TOKEN=padding SORT_KEY=created_at CACHE_KEY=build-2024-v2 MAX_TOKENS=100000",
    f"API_KEY_ID={RANDOM} SECRET_NAME=db-main PASSWORD_FILE=db.txt PUBLIC_KEY={RANDOM}",
    "from auth import (\n    user, password, host,\n    port, name, mode,\n)",
    "secrets:\n  - db_password",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: billing",
    "| Field | Type |\n| password | varchar(255) |\n| created | datetime |",
    "for key, token in pairs:\n    token = tokens[key]  # the key is in the token",
    json.dumps({"required": ["password", "username"], "issue_key": "SHOP-1042", "tokens": ["a"]}),
    json.dumps({"password": {"description": "Theirs", "pattern": "^.{8,}$", "maxLength": 128}}),
]
IN_JSON = [
    lambda secret: {"secrets": {"billing": {"live": secret, "type": "restricted"}}, "mode": "open"},
    lambda secret: {"credentials": {"username": "annabel", "prod": secret}},
    lambda secret: {"password": {"value": secret, "updated_at": "yesterday"}},
    lambda secret: {"api_keys": [secret]},
    lambda secret: [{"Value": secret, "Type": "SecureString", "Name": "/prod/DB_PASSWORD"}],
    lambda secret: {"ParameterKey": "DbPassword", "ParameterValue": secret},
    lambda secret: [["password", secret], ["user", "annabel"]],
    lambda secret: {"pair": ["DB_PASSWORD", secret]},
    lambda secret: [["user", "password"], ["annabel", secret]],
    lambda secret: {"rows": [[1, secret, "admin"]], "columns": ["id", "password", "role"]},
    lambda secret: {"columns": [{"name": "id"}, {"name": "密码"}], "data": [[1, secret]]},
    lambda secret: {"kind": "Secret", "data": {"db": secret}, "metadata": {"app": "billing"}},
    lambda secret: {"secrets": json.dumps({"db": secret})},
]


def conversation(*turns):
    return Episode(
        turns=tuple(
            Turn(role="user", text=turn)
            if isinstance(turn, str)
            else Turn(role="assistant", calls=(turn,))
            for turn in turns
        )
    )


@pytest.mark.parametrize(("context", "secret"), IN_CONTEXT)
def test_the_secret_goes_and_the_rest_stays(context, secret):
    text, expected = context.format(secret), context.format(REDACTOR.marker(secret))
    assert REDACTOR.text(text) == expected
    assert REDACTOR.text(expected) == expected
    nested = json.dumps({"body": json.dumps([text])})
    assert json.loads(json.loads(REDACTOR.text(nested))["body"]) == [expected]


@pytest.mark.parametrize("document", IN_JSON)
def test_a_telling_name_covers_what_is_under_it_or_beside_it_in_json(document):
    expected = json.dumps(document(REDACTOR.marker("hunter22")))
    assert REDACTOR.text(json.dumps(document("hunter22"))) == expected
    assert REDACTOR.text(expected) == expected


@pytest.mark.parametrize(
    "result", ["PAD_TOKEN=padding", "API_KEY=padding", "secrets:\n a: padding"]
)
def test_a_plain_word_that_is_no_password_stays_in_the_request(result):
    episode = conversation("Why is the padding wrong?", Call(name="bash", result=result))
    assert REDACTOR.episode(episode).task == episode.task


def test_the_tools_that_were_offered_are_redacted_and_their_schemas_still_hold():
    def episode(key):
        field = {"type": "string", "default": key, "minLength": 8}
        schema = {"properties": {"api_key": field}, "required": ["api_key", "query"]}
        tool = ToolDefinition(name="search", description=f"Pass {key}.", parameters=schema)
        return conversation("Hello").model_copy(update={"tools": (tool,)})

    assert REDACTOR.episode(episode(RANDOM)) == episode(REDACTOR.marker(RANDOM))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_values_are_left_alone(text):
    assert REDACTOR.text(text) == text


def test_a_marker_is_one_word_that_depends_on_the_secret_and_the_key():
    marker = REDACTOR.text(KEYS[0])
    assert re.fullmatch(r"\w+", marker, re.ASCII) and is_redacted(marker)
    assert len({marker, REDACTOR.text(KEYS[1]), Redactor(b"other").text(KEYS[0])}) == 3
    assert not is_redacted("The REDACTED report")


@pytest.mark.parametrize("secret", ["swordfish", 'a "quoted" \\ phrase', "芝麻开门", "pa$$-w0rd!"])
def test_a_password_is_replaced_wherever_it_stands_in_the_episode(secret):
    def episode(value):
        result = json.dumps({"echo": f"tried\n{value}"})
        call = Call(name="login", arguments={"user": "ann", "password": value}, result=result)
        return conversation(f"Log ann in with {value}.", call)

    assert REDACTOR.episode(episode(secret)) == episode(REDACTOR.marker(secret))


def test_a_secret_that_is_part_of_a_word_or_a_stock_word_does_not_spread():
    episode = conversation(
        "Open postgres for user_1234 and order 12345",
        Call(name="connect", arguments={"password": "postgres", "pin": 1234}),
    )
    redacted = REDACTOR.episode(episode)
    assert redacted.task == episode.task
    assert all(map(is_redacted, redacted.calls[0].arguments.values()))


def test_json_keeps_its_layout_and_a_number_becomes_a_string():
    layout = '{{\n "n": 1.50,\n "card_number" : {},\n "env": [{{"name": "DB_PASS", "value": {}}}]}}'
    markers = (json.dumps(REDACTOR.marker(secret)) for secret in ("4242424242424242", "x/y"))
    assert REDACTOR.text(layout.format(4242424242424242, '"x\\/y"')) == layout.format(*markers)


def test_a_python_literal_stays_one():
    redacted = REDACTOR.text(repr([{"id": 7, "api_key": RANDOM, "note": f"see\n{KEYS[0]}"}]))
    key, note = REDACTOR.marker(RANDOM), f"see\n{REDACTOR.marker(KEYS[0])}"
    assert ast.literal_eval(redacted) == [{"id": 7, "api_key": key, "note": note}]


def test_a_call_has_one_key_before_and_after_its_result():
    asked = Call(name="run", arguments={"argv": ["--password", "swordfish"], "value": "hunter22"})
    answered = asked.model_copy(update={"result": '{"password": "hunter22", "was": "swordfish"}'})
    assert REDACTOR.call(asked).key == REDACTOR.call(answered).key != asked.key
    assert REDACTOR.call(asked).result is None
    assert not re.search("hunter22|swordfish", REDACTOR.call(answered).result)


def test_a_persons_patterns_apply_and_spare_the_markers():
    patterns = [re.compile(p) for p in (r"^EMP-\d+$", r"badge (?P<secret>\w+)", r"\d{3}", "x*")]
    redactor = Redactor(b"key", patterns)
    once = redactor.text('{"who": "EMP-4471", "note": "badge blue"}')
    who, badge = redactor.marker("EMP-4471"), redactor.marker("blue")
    assert json.loads(once) == {"who": who, "note": f"badge {badge}"}
    assert redactor.text(once) == once


pieces = st.sampled_from([c.format(s) for c, s in IN_CONTEXT] + ORDINARY) | st.text(max_size=5)
texts = st.lists(pieces, max_size=4).map("\n".join)
names = st.sampled_from(["password", "token", "card", "id", "value", "name"])
documents = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


def outline(value):
    if isinstance(value, dict):
        return {name: outline(item) for name, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else value is None


@pytest.mark.slow
@given(texts, documents, st.booleans())
def test_json_stays_valid_and_redacting_again_changes_nothing(words, document, escaped):
    result = json.dumps(document, ensure_ascii=escaped)
    call = Call(name="tool", arguments={"data": document}, result=result)
    once = REDACTOR.episode(conversation(words, call))
    assert outline(json.loads(once.calls[0].result)) == outline(document)
    assert once.calls[0].arguments["data"] == json.loads(once.calls[0].result)
    assert REDACTOR.episode(once) == once
    assert not any(key in once.task for key in KEYS)


@pytest.mark.parametrize("log", ["retail.jsonl", "sql.jsonl"])
def test_recorded_runs_raise_no_false_alarm(shared, log):
    episodes = read_episodes(shared / "data/runs" / log)
    assert episodes and [REDACTOR.episode(episode) for episode in episodes] == episodes
