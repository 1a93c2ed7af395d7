import pytest

from trainers.settings import load_options


@pytest.fixture
def write(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def load(write):
    return lambda content, **options: load_options(write("c.yaml", content), **options)
