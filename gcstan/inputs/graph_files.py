"""Tell which kind of graph a file holds, and read it."""

import re
from pathlib import Path

from gcstan.errors import DataError
from gcstan.inputs.cells import WORKBOOK_SIGNATURES, read_cells, split_text
from gcstan.inputs.files import PARQUET, decode, read_bytes, read_parquet
from gcstan.inputs.graph_lists import bugs_links, gwt_links, is_bugs, listed_links
from gcstan.inputs.graph_objects import frame_links
from gcstan.inputs.graph_tables import SHEET_ERROR, grid_links
from gcstan.inputs.links import Links

# The 32-bit integer -1.
INLA_BINARY = b"\xff\xff\xff\xff"
# Outside INLA's format an id may hold a #, as 'Ward # 3' does.
COMMENT = re.compile(rf"(?m)^[ \t]*((?!{SHEET_ERROR})#.*|```\w*)$|[ \t]#( \D.*| ?)$")
# 0, the number of regions, the layer and its key.
GEODA_HEADER = re.compile(r"\A(\s*)0[ \t]+(\d+)(?!\S).*")


def file_links(path: Path, encoding: str | None, *, ids_follow: bool) -> Links:
    content = read_bytes(path)
    if content.startswith(INLA_BINARY):
        raise DataError(
            f"{path.name} is a binary INLA graph. Save it as text, in R: "
            'inla.write.graph(inla.read.graph(file), "map.graph", mode = "ascii").'
        )
    if content.startswith(PARQUET):
        return frame_links(read_parquet(content, path))
    if content.startswith(WORKBOOK_SIGNATURES):
        return grid_links(read_cells(content, path).grid, path, ids_follow=ids_follow)
    text = COMMENT.sub("", decode(content, path, encoding))
    bare = re.sub("#.*", "", text)
    if not bare.strip():
        raise DataError(f"{path.name} is empty.")
    if is_bugs(bare):
        return bugs_links(bare, path)
    first = bare.lstrip().partition("\n")[0].split()
    suffixes = {suffix.lower() for suffix in path.suffixes}
    geoda = GEODA_HEADER.match(bare) and len(first) > 2 and not re.fullmatch("[-+.0-9eE]+", first[2])
    if geoda or suffixes & {".gal", ".gwt"}:
        text = GEODA_HEADER.sub(r"\1\2", text)
        if ".gwt" in suffixes or (".gal" not in suffixes and _is_pair_list(text)):
            return gwt_links(text, path, ids_follow=ids_follow)
        return listed_links(text, path, inla=False)
    if first[0].isdecimal() and (len(first) == 1 or ".graph" in suffixes):
        return listed_links(bare, path, inla=True)
    return grid_links(split_text(text, path).grid, path, ids_follow=ids_follow)


def _is_pair_list(text: str) -> bool:
    """Under the header that both have, a GWT file has three words in each line, and a GAL file does not."""
    return all(len(line.split()) in (0, 3) for line in text.strip().split("\n")[1:])
