"""Read stores' exports, resolve their image URLs, name the results, and build imports. No model runs."""

import csv
import io
import random
import tracemalloc
from pathlib import Path

import pytest
from store_exports import BASE_URL, SHOPIFY_HEADERS, read_rows, write_export

from dressform import DataError
from dressform.benchmarks.store_export import write_shopify_export
from dressform.catalog.jobs import TryOnJob
from dressform.catalog.store_export import build_store_import
from dressform.datasets.image_urls import ImageResolver
from dressform.datasets.listings import ListingItem, read_listing
from dressform.datasets.result_names import build_result_names, check_name_template
from dressform.datasets.stores.colorways import list_colorways
from dressform.datasets.stores.table import StoreImage, StoreProduct, StoreVariant
from dressform.datasets.tables import open_table_writer


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("main/a.png", "main/b.png", "main/c.png", "back/a.png", "back/d.png", "old/café 1.png"):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        Path("images", name).touch()


def read_items(path):
    return read_listing(Path(path), ImageResolver(Path("images")))


def summarize_items(items):
    return [(item.style, item.color, item.sku, item.category, item.path.as_posix()) for item in items]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_shopify_export_gives_the_front_view_of_each_color(header):
    *tops, belt = read_items(write_export("shop.csv", "shopify", header))
    assert summarize_items(tops) == [
        ("wrap-top", "Lilac", "0011", "top", "images/main/a.png"),
        ("wrap-top", "Peach", "T-PE-S", "top", "images/main/b.png"),
    ]
    assert belt.is_skipped
    assert "line 7, 'Woven Belt': not a garment" in belt.error_message


@pytest.mark.parametrize(
    "cells", ["Tops,archived,", "Tops,active,TRUE", "Home & Garden > Decor > Table Tops,active,FALSE"]
)
def test_archived_and_non_apparel_shopify_products_are_skipped(cells):
    Path("shop.csv").write_text(f"Handle,Image Src,Product Category,Status,Gift Card\nx,{BASE_URL}/main/a.png,{cells}")
    assert [item.is_skipped for item in read_items("shop.csv")] == [True]


def test_woocommerce_variations_find_their_parent_by_sku_or_id():
    path = write_export("shop.csv", "woocommerce")
    path.write_bytes(path.read_bytes() + b"9,variation,X,,,,,gone,,\n")
    *items, orphan = read_items(path)
    assert summarize_items(items) == [
        ("T", "Lilac", "T-LL", "top", "images/main/a.png"),
        ("T", "Peach", "T-PE", "top", "images/main/b.png"),
        ("id:4", "", "", "bottom", "images/main/c.png"),
    ]
    assert {item.gender for item in items} == {"women"}
    assert (orphan.error_message, orphan.is_skipped) == (
        "shop.csv, line 6: the parent 'gone' is not in the table",
        False,
    )


@pytest.mark.parametrize("platform", ["shopify", "woocommerce"])
def test_export_sorted_and_saved_by_a_spreadsheet_reads_the_same(platform):
    expected = {(item.style, item.color, item.path) for item in read_items(write_export("shop.csv", platform))}
    rows, rng = read_rows("shop.csv"), random.Random(0)
    for separator in ",;\t" * 3:
        rng.shuffle(rows)
        with Path("shop.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([rows[0].keys(), *(row.values() for row in rows), []])
        assert {(item.style, item.color, item.path) for item in read_items("shop.csv")} == expected


@pytest.mark.parametrize("platform", ["shopify", "woocommerce"])
@pytest.mark.parametrize("title", ["", "sep=,\n", "Spring products,,\n\n"])
def test_titles_blank_rows_and_repeated_headers_are_ignored(platform, title):
    path = write_export("shop.csv", platform)
    items, text = read_items(path), path.read_text("utf-8-sig")
    jobs = [TryOnJob(items[0], None, output="result.jpg")]
    expected_content = build_store_import(jobs, path, platform, BASE_URL).content
    path.write_text(f"{title}{text}  \n{text.splitlines()[0]}\n")
    assert summarize_items(read_items(path)) == summarize_items(items)
    assert build_store_import(jobs, path, platform, BASE_URL).content == expected_content


@pytest.mark.parametrize("platform_cells", [{"Handle": "x", "Image Src": "a"}, {"ID": 1, "Type": "", "Images": "a"}])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"Sex": "male"}, "men"),
        ({"Target Gender": "Female"}, "women"),
        (
            {
                "Option1 Name": "Gender",
                "Option1 Value": "Men",
                "Attribute 1 name": "Sex",
                "Attribute 1 value(s)": "Men",
            },
            "men",
        ),
        (dict.fromkeys(["Title", "Name"], "Men's Oxford Shirt"), "men"),
        (dict.fromkeys(["Title", "Name"], "Men's Style Shirt") | {"Gender": "women"}, "women"),
        (dict.fromkeys(["Title", "Name"], "X-Men Shirt"), ""),
    ],
)
def test_gender_is_read_on_both_platforms(platform_cells, cells, expected):
    with open_table_writer(Path("shop.csv"), [*platform_cells, *cells]) as write_row:
        write_row([*platform_cells.values(), *cells.values()])
    assert [item.gender for item in read_items("shop.csv")] == [expected]


@pytest.mark.parametrize(
    ("row", "message"), [(b'x,"Unclosed\ny,Top\n', "line 8: invalid CSV"), (b"x,Caf\xe9\n", "not UTF-8")]
)
def test_damaged_export_names_the_cause(row, message):
    path = write_export("shop.csv", "shopify")
    path.write_bytes(path.read_bytes() + row)
    with pytest.raises(DataError, match=message):
        read_items(path)


@pytest.mark.parametrize(
    ("name", "categories", "expected"),
    [
        ("Beanie with Logo", "", "skipped"),
        ("Runner", "Shoes > High Tops", "skipped"),
        ("Luna", "Women > Hats & Scarves, Sale", "skipped"),
        ("Midi Dress with Belt", "Sale", "dress"),
        ("Luna", "Apparel & Accessories > Clothing", None),
        ("Luna", "Accessories, Women > Coats", "outerwear"),
    ],
)
def test_accessories_are_skipped(name, categories, expected):
    Path("shop.csv").write_text(f'ID,Type,Name,Categories,Images\n1,simple,{name},"{categories}",{BASE_URL}/main/a.png')
    (item,) = read_items("shop.csv")
    assert ("skipped" if item.is_skipped else item.category) == expected


@pytest.mark.parametrize(
    ("images", "variant_images", "expected"),
    [
        (["x_back.jpg", "x_detail.jpg", "x.jpg"], {"": ""}, {"": "x.jpg"}),
        (["open-back-dress-back.jpg", "open-back-dress.jpg"], {"": ""}, {"": "open-back-dress.jpg"}),
        (["1.jpg|Rear view", "2.jpg|Dress, back", "3.jpg|With a tie at the back"], {"": ""}, {"": "3.jpg"}),
        (["1.jpg|Model wearing it (virtual try-on)", "x-back.jpg"], {"": ""}, {"": ""}),
        (
            ["red-front.jpg", "b.jpg"],
            {"Red": "red-back.jpg", "Blue": "b.jpg"},
            {"Red": "red-front.jpg", "Blue": "b.jpg"},
        ),
        (["1.jpg|Light blue", "blue.jpg"], {"Blue": "", "Light Blue": ""}, {"Blue": "blue.jpg", "Light Blue": "1.jpg"}),
        (["1.jpg"], {"Red": "1.jpg", "Blue": ""}, {"Red": "1.jpg", "Blue": ""}),
        (["1.jpg", "2.jpg"], {"Red": "", "Blue": ""}, {"": "1.jpg"}),
        (["1.jpg"], {"Red": "1.jpg", "Blue": "1.jpg"}, {"Red / Blue": "1.jpg"}),
    ],
)
def test_front_view_selection(images, variant_images, expected):
    product = StoreProduct("x", 2, "Open Back Dress", images=[StoreImage(*image.split("|")) for image in images])
    for color, url in variant_images.items():
        product.variants += [StoreVariant(size, (("Colour", color), ("Size", size)), url) for size in "SM"]
    assert {colorway.color: colorway.image_url for colorway in list_colorways(product)} == expected


@pytest.mark.parametrize(
    ("url_path", "expected"),
    [
        ("x/back/a.png?v=2#top", "images/back/a.png"),
        ("2024/01/B.PNG", "images/main/b.png"),
        ("cafe%CC%81%201.png", "images/old/café 1.png"),
        ("x/a.png", "equally well"),
        ("main/d.png", "no such image"),  # back/d.png is another view
    ],
)
def test_url_resolves_to_the_longest_matching_path(url_path, expected):
    Path("shop.csv").write_text(f"path\n{BASE_URL}/{url_path}")
    item = read_items("shop.csv")[0]
    assert expected in (item.error_message or item.path.as_posix())


def test_two_urls_never_share_one_file():
    resolver = ImageResolver(Path("images"))
    for url_path in ("2023/b.png", "2024/b.png", "c.png?v=1", "c.png?v=2"):
        resolver.resolve_cell(Path(), f"{BASE_URL}/{url_path}")
    assert list(resolver.complete_files()) == [Path("images/main/b.png")]


def test_unresolved_urls_are_reported_once(run_cli, capsys):
    write_export("shop.csv", "shopify")
    Path("pairs.csv").write_text(f"person,garment\nme.jpg,{BASE_URL}/a.png\nme.jpg,{BASE_URL}/b.png")
    for arguments in (("catalog", "shop.csv", "images"), ("batch", "pairs.csv")):
        assert run_cli(*arguments, "-o", "out") == 1
        assert capsys.readouterr().err.count("--images") == 1
    assert not Path("out").exists()


def test_export_is_streamed():
    write_shopify_export(Path("large.csv"), 2000)
    resolver = ImageResolver(download_directory=Path("unused"))
    tracemalloc.start()
    items = read_listing(Path("large.csv"), resolver)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(items) == 400
    assert peak_bytes < 1500 * 2000  # 150 MB for 100,000 rows


def build_import(platform, items, base_url="https://cdn.example/new looks"):
    jobs = [TryOnJob(item, None, output=f"r,{index}.jpg") for index, item in enumerate(items)]
    store_import = build_store_import(jobs, Path("shop.csv"), platform, base_url)
    return list(csv.DictReader(io.StringIO(store_import.content.decode(), newline=""))), store_import.notes


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_shopify_import_repeats_the_product_verbatim_and_appends_images(header):
    rows, _ = build_import("shopify", read_items(write_export("shop.csv", "shopify", header))[:2])
    expected = [{name: cell for name, cell in row.items() if "Inventory" not in name} for row in read_rows("shop.csv")]
    assert rows[:4] == expected[:4]
    assert [list(filter(None, row.values())) for row in rows[4:]] == [
        ["wrap-top", f"https://cdn.example/new%20looks/r%2C{index}.jpg", position, alt_text]
        for index, position, alt_text in (
            (0, "5", "Model wearing Wrap Top in Lilac (virtual try-on)"),
            (1, "6", "Model wearing Wrap Top in Peach (virtual try-on)"),
        )
    ]


@pytest.mark.parametrize("absent_column", ["Image Alt Text", "Image Position"])
def test_shopify_import_adds_no_column_that_would_clear_existing_values(absent_column):
    source_rows = read_rows(write_export("shop.csv", "shopify"))
    columns = [name for name in source_rows[0] if name != absent_column]
    with Path("shop.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *([row[name] for name in columns] for row in source_rows)])
    rows, _ = build_import("shopify", read_items(Path("shop.csv"))[:1])
    assert list(rows[0]) == [name for name in columns if "Inventory" not in name]
    assert rows[-1]["Image Src"] == "https://cdn.example/new%20looks/r%2C0.jpg"


def test_woocommerce_import_extends_the_parents_images_and_matches_by_sku():
    trousers = read_items(write_export("shop.csv", "woocommerce"))[2]
    items = [ListingItem(Path("x.jpg"), "T-PE"), trousers, ListingItem(Path("y.jpg"), "unknown")]
    rows, (note, _) = build_import("woocommerce", items, "https://c.example")
    assert list(rows[0]) == ["ID", "Type", "SKU", "Name", "Images"]
    assert [(row["ID"], row["Images"].replace(BASE_URL, "")) for row in rows] == [
        ("1", "/main/a.png, /back/a.png, https://c.example/r%2C0.jpg"),
        ("4", "/main/c.png, https://c.example/r%2C1.jpg"),
    ]
    assert "'unknown' identifies no product" in note


def test_import_never_repeats_an_image_or_deletes_variants():
    path = write_export("shop.csv", "shopify")
    items = read_items(path)[:1]
    with pytest.raises(DataError, match="not a readable woocommerce export"):
        build_import("woocommerce", items)
    with pytest.raises(DataError, match="--base-url expects"):
        build_import("shopify", items, "cdn.example/x")
    path.write_bytes(path.read_bytes().replace(b"detail/a.png", b"r%2C0.jpg"))
    assert "already has an image" in build_import("shopify", items)[1][0]
    path.write_bytes(path.read_bytes().replace(b"Option1 Value", b"Notes"))
    with pytest.raises(DataError, match="delete the variants"):
        build_import("shopify", items)


def test_names_are_unique_and_survive_additions_and_removals():
    rng, claims, previous_names = random.Random(0), {}, {}
    products = [ListingItem(Path(directory, name)) for directory in "abc" for name in ("x.jpg", "X.png", "y.jpg")]
    person = ListingItem(Path("me.jpg"))
    for _ in range(100):
        pairs = [((product,), person) for product in rng.sample(products, rng.randint(1, 5))]
        names = build_result_names(pairs, Path.cwd(), claims=claims)
        assert len({name.casefold() for name in names.values()}) == len(pairs)
        assert all(names[pair] == previous_names[pair] for pair in names.keys() & previous_names.keys())
        previous_names = names


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{style}-{color}-{index}", ["tee-Sky-blue-1", "tee-Sky-blue-2", "b-1"]),
        ("{sku}_{person}", ["A-1_me", "A-1_you", "b_me"]),
        ("{sku}", ["A-1~", "A-1~", "b"]),
    ],
)
def test_name_template(template, expected):
    first, second = ListingItem(Path("a.jpg"), "A/1", style="tee", color="Sky blue"), ListingItem(Path("b.jpg"))
    me, you = ListingItem(Path("me.jpg")), ListingItem(Path("you.jpg"))
    names = build_result_names([((first,), me), ((first,), you), ((second,), me)], Path.cwd(), template).values()
    assert len(set(names)) == 3
    assert ["".join(name.partition("~")[:2]) for name in names] == expected


@pytest.mark.parametrize(
    "template", ["", "fixed", "{size}", "../{sku}", "{sku}.jpg", "{sku!r}", "{sku.real}", "-{sku}"]
)
def test_invalid_name_template_is_refused(template):
    with pytest.raises(DataError, match="--name"):
        check_name_template(template)
