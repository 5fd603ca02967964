import csv
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dressform import DataError
from dressform.datasets.listings import ListingItem, read_listing
from dressform.datasets.pairs import Split, find_result_images, read_ground_truth_pairs, read_pairs
from dressform.datasets.result_names import build_result_names
from dressform.datasets.tables import Column, open_table_writer, read_table
from dressform.imaging.writing import write_image
from dressform.parsing.labels import Category


def summarize_pairs(pairs):
    return [(pair.person.name, pair.garment.name, pair.error_message) for pair in pairs]


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg x.jpg\nb.jpg y.jpg\n",
        "a.jpg x.jpg\r\nb.jpg y.jpg",
        "a.jpg x.jpg\rb.jpg y.jpg\r",
        "\ufeffa.jpg\tx.jpg\nb.jpg   y.jpg \n",
        "\n\n a.jpg x.jpg\n\n# a remark about c.jpg\nb.jpg y.jpg\n\n",
        "im_name c_name\na.jpg x.jpg\nb.jpg y.jpg\n",
        "first second\na.jpg x.jpg\nb.jpg y.jpg\n",
        'person,garment\n"a.jpg","x.jpg"\n,\nb.jpg, y.jpg\n',
        "sep=;\nSpring shoot;\nProduct photo;Notes;Model\nx.jpg;nice, red;a.jpg\ny.jpg;;b.jpg\n",
        "Person,Garment\nshoot\\a.jpg,x.jpg\nPerson,Garment\nb.jpg,y.jpg\n",
    ],
)
def test_a_pair_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    assert summarize_pairs(read_pairs(tmp_path / "pairs.txt")) == [("a.jpg", "x.jpg", ""), ("b.jpg", "y.jpg", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected a header"),
        (b"a.jpg\nb.jpg\n", "expected a header with 'person' and 'garment'"),
        ("a.jpg x.jpg".encode("utf-16"), "not UTF-8"),
        (b"person,garment,garment\na.jpg,x.jpg,y.jpg", "could each be 'garment'"),
    ],
)
def test_invalid_list_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "pairs.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        list(read_pairs(tmp_path / "pairs.csv"))


def test_invalid_row_fails_only_itself(tmp_path):
    (tmp_path / "pairs.csv").write_text("person,garment,category\na.jpg\nb.jpg,y.jpg,hat\nc.jpg,z.jpg,T-Shirts\n")
    truncated, unknown_category, valid = read_pairs(tmp_path / "pairs.csv")
    assert "line 2: names no garment" in truncated.error_message
    assert "line 3: the category 'hat'" in unknown_category.error_message
    assert not valid.error_message


@given(st.text(st.sampled_from("=+-@'\",; a\té#"), min_size=1).filter(lambda text: text == text.strip()))
def test_a_written_cell_is_never_a_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with open_table_writer(path, ["path", "sku"]) as write_row:
        write_row(["a.jpg", text])
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1][1][0] not in "=+-@"
    (row,) = read_table(path, [Column("path", required=True), Column("sku")])
    assert row.cells["sku"] == text


def test_a_listing_gives_skus_categories_and_groups(tmp_path):
    (tmp_path / "shop.csv").write_text("SKU;File name;Type;Gender\n007;a.jpg;Jeans;Men's\n;b.jpg;;unisex\n")
    assert read_listing(tmp_path / "shop.csv") == [
        ListingItem(tmp_path / "a.jpg", "007", Category.BOTTOM, "men"),
        ListingItem(tmp_path / "b.jpg"),
    ]


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_directory_listing_excludes_hidden_files_and_results(tmp_path):
    create_files(
        tmp_path, "a.JPG", "sub/a.png", "._a.JPG", "Thumbs.db", ".git/b.jpg", "out/.dressform-job", "out/c.jpg"
    )
    (tmp_path / "out/.dressform-job").write_text('{"format_version": 1}\n["c.jpg", "key", "digest", "", 0.5]\n')
    assert [item.path.relative_to(tmp_path) for item in read_listing(tmp_path)] == [Path("a.JPG"), Path("sub/a.png")]


def test_ground_truth_pairs_match_by_name_in_both_layouts(tmp_path):
    create_files(tmp_path, "image/1_0.jpg", "cloth/1_1.jpg", "image/2_00.jpg", "cloth/2_00.png", "image/3.jpg")
    cp_vton, viton_hd, unpaired = summarize_pairs(read_ground_truth_pairs(tmp_path))
    assert (cp_vton, viton_hd) == (("1_0.jpg", "1_1.jpg", ""), ("2_00.jpg", "2_00.png", ""))
    assert "cloth/ has no photo" in unpaired[2]


def test_shuffled_list_pairs_each_person_with_their_own_product(tmp_path):
    create_files(tmp_path, "image/1.jpg", "image/2.jpg", "image/3.jpg", "cloth/1.webp", "cloth/2.jpg", "cloth/3.jpg")
    (tmp_path / "train_pairs.txt").write_text("1.jpg 2.jpg\n2.jpg 1.jpg\n")
    pairs = read_ground_truth_pairs(tmp_path / "train_pairs.txt", Split(tmp_path))
    assert summarize_pairs(pairs) == [("1.jpg", "1.webp", ""), ("2.jpg", "2.jpg", "")]


def write_table(directory, text):
    (directory / "table.csv").write_text(text, "utf-8")
    return directory / "table.csv"


@pytest.mark.parametrize("separator", ",;\t| ")
def test_stray_quotes_never_drop_rows(tmp_path, separator):
    rng = random.Random(0)
    for _ in range(200):
        rows = [[f"p{index}.jpg", f"g{index}.jpg", "note"] for index in range(6)]
        for row in rng.sample(rows, rng.randint(1, 3)):
            column = rng.randrange(3)
            row[column] = rng.choice(['"{}', '{}"']).format(row[column])
        text = "\n".join(map(separator.join, [["person", "garment", "notes"], *rows]))
        try:
            outcome = len(list(read_pairs(write_table(tmp_path, text))))
        except DataError as error:
            outcome = "is not closed" in str(error) and "quote error"
        assert outcome in (6, "quote error"), text


@pytest.mark.parametrize("row_count", [2, 20_000])
def test_unclosed_quote_error_names_its_line(tmp_path, row_count):
    table = write_table(tmp_path, 'path,notes\na.jpg,\nb.jpg,"big\n' + "c.jpg,small\n" * row_count)
    with pytest.raises(DataError, match="line 3: a quote"):
        read_listing(table)


def test_quoted_cell_may_span_lines(tmp_path):
    table = write_table(tmp_path, 'path,notes\na.jpg,"Soft,\n""light"", warm"\nb.jpg,"Big" 32" waist\n')
    assert [item.path.name for item in read_listing(table)] == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("person,top,bottom\np.jpg,a.jpg,b.jpg", [("a", "top"), ("b", "bottom")]),
        ("Model,Top,Trousers,Jacket\np.jpg,-,b.jpg,c.jpg", [("b", "bottom"), ("c", "outerwear")]),
        ("talent,top,bottom\np.jpg,a.jpg,b.jpg", [("a", None), ("b", "bottom")]),
        ("person,T-shirt,jeans\np.jpg,a.jpg,b.jpg", [("a", "top"), ("b", "bottom")]),
        ("person,upper_body,lower_body\np.jpg,a.jpg,b.jpg", [("a", "top"), ("b", "bottom")]),
        ("person,top,cardigan\np.jpg,a.jpg,b.jpg", [("a", "top"), ("b", "outerwear")]),
        ("person,cloth,cloth_2\np.jpg,a.jpg,b.jpg", [("a", None), ("b", None)]),
        ("person,dress\np.jpg,a.jpg", [("a", "dress")]),
        ("person,top\np.jpg,a.jpg", [("a", None)]),
        ("person,garment,garment2,Garment 3\np.jpg,a.jpg,b.jpg,c.jpg", [("a", None), ("b", None), ("c", None)]),
        ("person,garment1,garment2,category2\np.jpg,a.jpg,b.jpg,jeans", [("a", None), ("b", "bottom")]),
        ("person,garment,top,bottom\np.jpg,a.jpg,yes,Blue jeans", [("a", None)]),
    ],
)
def test_outfit_columns(tmp_path, text, expected):
    (pair,) = read_pairs(write_table(tmp_path, text))
    assert not pair.error_message
    assert [(item.path.stem, item.category) for item in pair.outfit] == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Sex": "M", "Variant SKU": "T-1"}, {"group": "men", "sku": "T-1"}),
        ({"Target Gender": "Female"}, {"group": "women"}),
        ({"Target Gender": "Men's Clothing"}, {"gender": "men"}),
        ({"Sex": "n/a", "Categories": "Sale", "Product Category": "Apparel & Accessories > Clothing"}, {}),
        ({"Gender": "men", "Sex": "men", "SKU": "1", "Variant SKU": "2"}, {"group": "men", "sku": "1"}),
        ({"Department": "Apparel", "Sex": "men"}, {"group": "apparel", "gender": "men"}),
        ({"Product Category": "Apparel & Accessories > Clothing > Shirts & Tops"}, {"category": "top"}),
        ({"Type": "simple", "Categories": "Women > Pants & Shorts, Sale"}, {"category": "bottom", "gender": "women"}),
        ({"Categories": "Men's Clothing > Dress Shirts"}, {"category": "top", "gender": "men"}),
        ({"Categories": "Men > Tops > Cardigans, Women > Tops > Cardigans"}, {"category": "outerwear"}),
        ({"Categories": "Dresses & Skirts"}, {}),
        ({"Type": "Jacket", "Categories": "Tops"}, {"category": "outerwear"}),
    ],
)
def test_shop_export_columns(tmp_path, columns, expected):
    with open_table_writer(tmp_path / "table.csv", ["path", *columns]) as write_row:
        write_row(["a.jpg", *columns.values()])
    assert read_listing(tmp_path / "table.csv") == [ListingItem(tmp_path / "a.jpg", **expected)]


def test_listing_follows_links_and_skips_only_own_outputs(tmp_path):
    create_files(tmp_path, "shop/a.mpo", "shop/out/real.jpg", "shop/out/.dressform-job", "other/b.jpg", "unrelated.jpg")
    for name, target in {"linked": "other", "loop": "shop", "alias": "shop/out", "parent": "."}.items():
        (tmp_path / "shop" / name).symlink_to(tmp_path / target)
    for name in ("result.png", "out/thumbnail.jpg"):
        write_image(Image.new("RGB", (8, 8)), tmp_path / "shop" / name)
    listed = [item.path.relative_to(tmp_path / "shop").as_posix() for item in read_listing(tmp_path / "shop")]
    assert listed == ["a.mpo", "linked/b.jpg", "out/real.jpg"]


def test_listing_skips_the_images_of_a_study(study_images, run_cli, tmp_path):
    create_files(tmp_path, "shop/pictures/a.jpg")
    assert run_cli("study", "ab", "a", "b", "--pairs", "few.txt", "--dataset", "real", "-o", "shop/study") == 0
    assert read_listing(tmp_path / "shop") == [ListingItem(tmp_path / "shop/pictures/a.jpg")]


def test_results_are_found_under_the_names_that_batch_gives(tmp_path):
    rows = ["my photo.jpg,tee.v2.png,,", "a/p.jpg,x.png,SKU 1/2,", "b/p.jpg,x.png,SKU 1/2,", "q.jpg,x.png,,é .y.png"]
    pairs = list(read_pairs(write_table(tmp_path, "\n".join(["person,garment,sku,garment2", *rows]))))
    stems = build_result_names([(pair.outfit, ListingItem(pair.person)) for pair in pairs], tmp_path / "out").values()
    create_files(tmp_path / "out", *(f"{stem}.jpg" for stem in stems))
    found = [path.stem for path in find_result_images(pairs, tmp_path / "out").values()]
    assert found == list(stems)
    assert (len(found), found[0], found[3]) == (4, "tee-v2__my-photo", "x+é-y__q")
