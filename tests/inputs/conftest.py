import pytest

from gcstan.inputs.table import read_table


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return save_and_read
