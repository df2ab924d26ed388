import base64
from urllib.parse import quote_plus

import pytest

from dcc_nodes import credentials, masking

WORD, MADE = "hunter2-hush", "9f2c41d07be35a68c1d2"


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ({"login": {"password": WORD}}, WORD),
        ({"password": 4711}, "4711"),
        ({"credentials": {"word": WORD}}, WORD),
        ({"AWS_SECRET_ACCESS_KEY": WORD}, WORD),
        ({"token": MADE}, MADE),
        ({"env": [{"name": "SG_TOKEN", "value": MADE}]}, MADE),
        ({b"no JSON": 1, "argv": ["submit", "--password", WORD]}, WORD),
        (f"Shotgun(url, api_key='{WORD}')", WORD),
        (f"os.environ['SG_TOKEN'] = '{MADE}'", MADE),
        (f"submit --password {WORD} shot.ma", WORD),
        ("submit --password 4711 shot.ma", "4711"),
        (f"Authorization: Bearer {MADE}", f"Bearer {MADE}"),
        ("https://artist:abc@farm.example/", "abc"),
        (f"https://farm.example/a.exr?X-Amz-Signature={MADE}", MADE),
        (f"ghp_{MADE}", f"ghp_{MADE}"),
        pytest.param("x " * 1995 + f"password: {WORD}", WORD, id="across two pieces"),
    ],
)
def test_a_secret_is_found(value, secret):
    assert secret in credentials.found_in(value)


@pytest.mark.parametrize(
    "value",
    [
        {"tokens": 123456, "usage": {"input_tokens": 7}, "api_tokens": 1200},
        {"token": "UsdPrimvarReader_float2", "tokens": ["sh010_v003", "<Scene>/<RenderLayer>"]},
        {"type": "token", "attribute": ["token", "catmullClark"]},
        {"cookie": f"/textures/{MADE}.png", "SecretDoor": {"uuid": MADE}},
        {"password": "", "api_key": None, "has_password": True, "secret": "***", "PWD": "/shots/010"},
        {"password_file": "farm.txt"},
        'uniform token subdivisionScheme = "none"',
        "tokens = name.split('_')\nfor token in tokens:\n    print(token)",
        "login(password=password, api_key=os.environ['KEY'], secret=self.value)",
        "ssh://git@farm.example/a https://farm.example/jobs?key=sh010",
        "SK-Mannequin_Skeleton_01 +aKiA3fQzT9xLm2PqRs7UvWy/",
    ],
)
def test_what_only_sounds_like_one_is_not(value):
    assert credentials.found_in(value) == ()


@pytest.mark.parametrize("secret", ["it's\\a secret", "пароль", WORD * 20])
def test_a_known_secret_is_seen_though_it_is_quoted_or_cut(secret):
    assert credentials.shown_by({"message": f"Refused: {secret!r:.40}"}, (secret,))


@pytest.mark.parametrize("secret", [WORD, "pä ss?>~w0rd", "abc123"])
@pytest.mark.parametrize("before", ["", "a:", "ada:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.b16encode, quote_plus])
def test_a_known_secret_is_seen_and_masked_though_it_is_encoded(secret, before, encode):
    def message(word):
        encoded = encode(f"{before}{word}@farm".encode())
        return {"message": f"Sent {encoded if isinstance(encoded, str) else encoded.decode()}"}

    assert credentials.shown_by(message(secret), (secret,))
    assert masking.MASK in masking.without(message(secret), (secret,))["message"]
    assert not credentials.shown_by(message("other"), (secret,))
    assert masking.without(message("other"), (secret,)) == message("other")
