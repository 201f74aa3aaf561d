import csv
import io
import json
from datetime import datetime

import openpyxl
import pytest
from conftest import SCALE, gallery_of, listing, run

import outsole
from outsole import InputError, Searcher
from outsole.index_builder.corrections import read_corrections

IDS = {"00017", "nike/air-90", "靴"}
FACTS = {"00017": {"Brand": "Müller, Söhne", "Size": "42"}, "nike/air-90": {"Brand": "Nike", "Size": "9.5"}}


@pytest.mark.parametrize(
    "content",
    [
        'id,Brand,Size\n00017,"Müller, Söhne",42\nnike/air-90,Nike,9.5\n'.encode(),
        "\ufeffsep=;\nReference, May\n\nID;Brand;Size\r\n17;Müller, Söhne;42\r\n;;\r\nNike/Air-90;Nike;9.5".encode(),
        "Brand\tFile name\tSize\t\nMüller, Söhne\t00017.JPG\t42\t\nNike\tnike\\air-90.png\t9.5\n".encode("utf-16"),
        ' id | Brand | Size\r="00017" | Müller, Söhne | 42\rnike/air-90|Nike|9.5\r\'00017|Müller, Söhne|42'.encode(),
        "id;Brand;Size\n17.0;Müller, Söhne;42\nnike/air-90;Nike;9.5\n".encode(),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(content)
    assert read_corrections(tmp_path / "table.csv", IDS, ()) == (FACTS, ("Brand", "Size"), ())


def test_a_workbook_with_a_title_numbers_dates_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Soles")
    for row in (
        ["Our soles"],
        [],
        [None, "ID", "BRAND", "Size", "Bought"],
        [None, 17, "Nike", 42.0, datetime(2024, 5, 1)],
    ):
        sheet.append(row)
    sheet.append([None, "靴", None, 9.5])
    sheet.append([None, 18, "Puma"])
    sheet.merge_cells("C4:C5")
    sheet.merge_cells("A1:E1")
    book.save(path := tmp_path / "table.xlsx")
    assert read_corrections(path, IDS, ("brand",)) == (
        {
            "00017": {"brand": "Nike", "Size": "42", "Bought": "2024-05-01"},
            "靴": {"brand": "Nike", "Size": "9.5", "Bought": ""},
        },
        ("brand", "Size", "Bought"),
        (f"{path}, line 6: there is no reference '18'.",),
    )
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="several sheets: Soles, Soles Copy"):
        read_corrections(path, IDS, ())


def test_file_names_count_for_more_than_a_running_number(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,file,brand\n1,00002.png,Nike\n2,00001.png,Puma\n")
    facts = read_corrections(path, {"00001", "00002"}, ()).facts
    assert facts == {"00001": {"id": "2", "brand": "Puma"}, "00002": {"id": "1", "brand": "Nike"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"sole,brand\n017,Nike\n", "a column 'id'"),
        (b"id,brand,Brand\n017,a,b\n", "two columns named 'brand'"),
        (b"id,brand\n17,Nike\n", "line 2: '17' could be 00017 or 017 or 17"),
        (b"id,brand\n017,Nike\n017,Puma\n", "lines 2 and 3 say different things"),
        (b"id,brand\n017,Nike, Inc.\n", "line 2 has more cells"),
        (b'id,brand\n017,"Nike\n00017,Puma\n', "never closed"),
        (b"id,brand\nboot,Nike\n", "nothing in the column 'id' names a reference"),
        ("id,brand\n017,Müller\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        (b"PK\x03\x04 half a download", "no workbook"),
    ],
)
def test_a_table_that_is_in_doubt_is_refused(tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_corrections(tmp_path / "table.csv", {"17", "017", "00017"}, ())


@pytest.fixture(scope="module")
def gallery(soles, tmp_path_factory):
    folder = gallery_of(soles, tmp_path_factory.mktemp("in"), *(f"{n:05d}.png" for n in range(1, 7)))
    rows = "id;brand;size\n1;Nike;42\n2;PUMA;9,5\n3;puma;42\n4;;9.5\n5;=1+1;42\n99;Fila;40\n"
    (folder.parent / "soles.csv").write_text(rows)
    return folder


@pytest.fixture
def described(gallery, tmp_path):
    result = run(
        "index", "build", gallery, tmp_path / "i", "--ppcm=20", "--shards=2", "--metadata", gallery.parent / "soles.csv"
    )
    assert (result.exit_code, "line 7: there is no reference '99'" in result.stderr) == (0, True)
    return tmp_path / "i"


def test_a_filter_applies_before_the_cut_and_blanks_stay_in_marked(described, fragment, monkeypatch):
    with Searcher(described) as searcher:

        def found(top=9, **where):
            result = searcher.search(fragment, SCALE, upright=True, top=top, where=where)
            assert result.references == 6
            return result.searched, {hit.id[-1]: hit.unknown for hit in result.hits}

        assert found(Brand="Puma") == (4, {"2": (), "3": (), "4": ("brand",), "6": ("brand",)})
        assert found(brand=["puma", "nike"], size=9.5) == (3, {"2": (), "4": ("brand",), "6": ("brand", "size")})
        assert searcher.values("size") == {"42": 3, "9,5": 1, "9.5": 1}
        for where, cause in (
            ({"colour": "red"}, "Choose from: brand, size"),
            ({"brand": ["Puma", "Nkie"]}, "'Nkie'.*Nike"),
        ):
            with pytest.raises(InputError, match=cause):
                found(**where)
        monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 1)
        assert found(top=1)[1] == {"1": ()}
        assert found(top=1, brand="puma")[1].keys() < set("2346")
        outsole.remove_references(described, ["00001", "00004", "00006"])
        with pytest.raises(InputError, match="No reference has the brand 'Nike'"):
            found(brand="Nike")
        with pytest.raises(InputError, match="meets the filters on brand and size"):
            found(brand="=1+1", size="9.50")


def test_every_format_shows_the_metadata_the_blanks_and_the_counts(described, fragment):
    def output(form):
        return run(
            "search", described, fragment, "--ppcm=20", "--upright", "--where=size=42", f"--format={form}"
        ).stdout

    assert "searched 4 of 6 references of version 1, where size is 42," in output("table")
    assert [line.split()[-1] for line in output("table").splitlines() if "00006" in line] == ["?"]
    (result,) = json.loads(output("json"))["results"]
    assert (result["searched"], result["references"], result["where"]) == (4, 6, {"size": ["42"]})
    assert (result["hits"][0]["metadata"], result["hits"][0]["unknown"]) == ({"brand": "Nike", "size": "42"}, [])
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(output("csv")))}
    assert (rows["00005"]["brand"], rows["00005"]["size (metadata)"], rows["00006"]["unknown"]) == (
        "'=1+1",
        "42",
        "size",
    )
    assert (rows["00001"]["searched"], rows["00001"]["references"]) == ("4", "6")


def test_a_correction_touches_no_shard_and_no_earlier_version(described, fragment, tmp_path):
    (table := tmp_path / "all.csv").write_text(run("index", "list", described, "--format=csv").stdout)
    assert outsole.set_metadata(described, table).version == 1
    shards = set(described.glob("shards/*"))
    with Searcher(described) as live:
        before = live.search(fragment, SCALE, upright=True)
        table.write_text("ID,BRAND,colour\n1,Adidas,red\n2,,\n")
        assert "corrected the metadata of 2" in run("index", "metadata", described, table).stdout
        after = live.search(fragment, SCALE, upright=True)
        assert after.hits[0].metadata == {"brand": "Adidas", "size": "42", "colour": "red"}
        assert (live.metadata("00002")["brand"], live.metadata("00002", version=1)["brand"]) == ("", "PUMA")
    assert (listing(after), set(described.glob("shards/*"))) == (listing(before), shards)
    outsole.set_metadata(described, {"00001": {"colour": None}})
    assert outsole.index_info(described).columns == ("brand", "size")
