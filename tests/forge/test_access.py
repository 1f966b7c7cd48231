"""Finding the repository and its token."""

import pytest
from werkzeug import Response

from swarm_bus.forge import remote
from swarm_bus.forge.access import Refused, find
from tests.support import need
from tests.support.github import serve

TOKENS = {"GH_TOKEN": "public", "GH_ENTERPRISE_TOKEN": "company", "GITEA_TOKEN": "tea"}
SHOP = "https://github.com/acme/shop"


def found(world, origin, kind="github", **env):
    world.git("init")
    if origin:
        world.git("config", "remote.origin.url", origin)
    return find(kind, world.project, world.env | env)


@pytest.mark.parametrize(
    "origin",
    [
        "git@github.com:acme/shop.git",
        "github.com:/acme/shop",
        "ssh://git@github.com/acme/shop.git",
        "ssh://git@ssh.github.com:443/acme/shop.git",
        "git://github.com/acme/shop",
        "https://github.com/acme/shop",
        "https://me:password@GitHub.com/acme/shop.git/",
        "http://www.github.com/acme/shop",
        "git@work:acme/shop.git",
        "git@github.com-work:acme/shop.git",
    ],
)
def test_each_form_of_a_remote(world, origin):
    world.script("ssh", 'case $2 in *work) echo hostname github.com;; *) echo "hostname $2"; esac')
    access = found(world, origin, **TOKENS)
    assert (access.url, access.remote, access.token) == (SHOP, "origin", "public")


@pytest.mark.parametrize(
    ("origin", "named", "site", "remote"),
    [
        ("https://git.example:8443/tea/a/b.git", "", "https://git.example:8443/tea", "origin"),
        ("ssh://git@git.example:2222/a/b.git", "", "https://git.example", "origin"),
        ("http://[::1]:3000/a/b", "", "http://[::1]:3000", "origin"),
        ("git@git.example:a/b", "https://git.example/tea/a/b", "https://git.example/tea", "origin"),
        ("https://git.example/tea/me/b", "a/b", "https://git.example/tea", ""),
        ("", "git.example/a/b", "https://git.example", ""),
    ],
)
def test_a_server_of_ones_own(world, origin, named, site, remote):
    access = found(world, origin, "gitea", GH_REPO=named, **TOKENS)
    assert (access.site, access.repo, access.token) == (site, "a/b", "tea")
    assert access.remote == (remote or f"{site}/a/b.git")


def test_gh_repo_comes_before_origin(world):
    access = found(world, "git@github.com:me/fork.git", GH_REPO="acme/shop", GITHUB_TOKEN="t")
    assert (access.url, access.remote) == (SHOP, f"{SHOP}.git")


def test_githubs_token_goes_to_another_host_only_if_that_was_chosen(world):
    origin = "https://git.example/a/b"
    with pytest.raises(
        Refused, match=r'no token for GitHub at https://git\.example.*forge = "gitea"'
    ):
        found(world, origin, GH_TOKEN="public", GITEA_TOKEN="tea")
    assert found(world, origin, **TOKENS).token == "company"
    assert found(world, origin, GH_TOKEN="t", GH_HOST="git.example").token == "t"
    assert found(world, origin, GH_TOKEN="t", GITHUB_SERVER_URL="https://git.example").token == "t"


def test_the_login_of_the_real_gh(world):
    need("gh")
    settings = world.home / ".config/gh"
    settings.mkdir(parents=True)
    (settings / "config.yml").write_text("version: 1\n")
    (settings / "hosts.yml").write_text("github.com:\n  oauth_token: saved\n  user: me\n")
    assert found(world, SHOP, GH_NO_UPDATE_NOTIFIER="1", DO_NOT_TRACK="1").token == "saved"


@pytest.mark.parametrize(
    ("origin", "kind", "env", "words"),
    [
        ("", "github", TOKENS, "git remote add origin"),
        ("/srv/git/shop.git", "github", TOKENS, "git remote add origin"),
        ("https://me:secret@git.example/", "gitea", TOKENS, "git remote add origin"),
        (SHOP, "github", {"GH_REPO": "shop"}, "OWNER/NAME"),
        (SHOP, "github", {"GH_REPO": "acme/.."}, "OWNER/NAME"),
        (SHOP, "github", {"GH_REPO": "acme/shop?x=secret"}, "OWNER/NAME"),
        (SHOP, "github", {}, "gh auth login"),
        (SHOP, "github", {"GH_TOKEN": "secret\nmore"}, "odd character"),
        (SHOP, "gitea", TOKENS, "is not Gitea"),
        ("https://git.example/a/b", "gitea", {"GH_TOKEN": "secret"}, "GITEA_TOKEN"),
        ("http://me:secret@git.example/a/b", "gitea", TOKENS, "unencrypted"),
    ],
)
def test_what_is_missing_is_named(world, origin, kind, env, words):
    with pytest.raises(Refused, match=words) as caught:
        found(world, origin, kind, **env)
    assert "secret" not in str(caught.value)


def test_git_gives_the_token_to_no_other_site(world):
    env = found(world, SHOP, **TOKENS).git_env()
    asked = [
        world.run("git", "credential", "fill", input=f"url={url}\n", env=env).stdout
        for url in (SHOP, "https://git.example/a/b", "http://github.com/acme/shop")
    ]
    assert ["password=public" in each for each in asked] == [True, False, False]


def test_giteas_token_goes_with_any_team_to_the_site_that_is_named_for_it(world):
    env = TOKENS | {"GITEA_SERVER_URL": "https://Git.example/"}
    access = found(world, "git@git.example:a/b", **env)
    assert (access.kind, access.token) == ("gitea", "tea")
    for other in ("git.example.org", "git.example:8443", "git.example/tea"):
        assert found(world, f"https://{other}/a/b", **env).token == "company"


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy", "ALL_PROXY"])
def test_git_takes_no_proxy_to_a_forge_on_loopback(world, monkeypatch, variable):
    asked = []
    proxy = serve(world, lambda _: asked.append("proxy") or Response(status=502))
    site = serve(world, lambda _: asked.append("forge") or Response(status=404))
    world.commit({"a": "1"})
    access = found(world, f"{site}/a/b.git", "gitea", **TOKENS)
    monkeypatch.setenv(variable, proxy)
    with pytest.raises(Refused, match="not found"):
        remote.head(str(world.project), access, "main")
    assert set(asked) == {"forge"}
