"""Small exports in the layouts of Shopify and WooCommerce."""

import csv
from pathlib import Path

BASE_URL = "https://shop.example/cdn/files"
SHOPIFY_HEADERS = {
    "older": (
        "Handle,Title,Body (HTML),Product Category,Type,Option1 Name,Option1 Value,Option2 Name,Option2 Value,"
        "Variant SKU,Variant Inventory Qty,Image Src,Image Position,Image Alt Text,Variant Image"
    ),
    "newer": (
        "URL handle,Title,Description,Product category,Type,Option1 name,Option1 value,Option2 name,Option2 value,"
        "SKU,Inventory quantity,Product image URL,Image position,Image alt text,Variant image URL"
    ),
}
# The rows of a product list its variants and its images independently: the size M is beside the back view.
SHOPIFY_ROWS = """\
wrap-top,Wrap Top,"- Soft,
""light""</p>",Apparel & Accessories > Clothing > Clothing Tops,New in,Color,Lilac,Size,S,'0011,3,@/main/a.png?v=1,1,,@/main/a.png?v=1
wrap-top,,,,,,Lilac,,M,T-LL-M,4,@/back/a.png?v=1,2,,@/main/a.png?v=1
wrap-top,,,,,,Peach,,S,T-PE-S,5,@/detail/a.png?v=1,3,,@/main/b.png?v=1
wrap-top,,,,,,,,,,,@/main/b.png?v=1,4,,
woven-belt,Woven Belt,,Apparel & Accessories > Clothing Accessories > Belts,,Title,Default Title,,,B-1,9,@/belt.png,1,,
"""  # noqa: E501
WOOCOMMERCE_TABLE = """\
ID,Type,SKU,Name,Regular price,Categories,Images,Parent,"Attribute 1 name","Attribute 1 value(s)"
2,variation,T-LL,Wrap Top - Lilac,20,,@/main/a.png,T,Color,Lilac
1,variable,T,Wrap Top,,Women > Tops,"@/main/a.png, @/back/a.png",,Color,"Lilac, Peach"
3,variation,T-PE,Wrap Top - Peach,20,,@/main/b.png,id:1,Color,Peach
4,simple,,Drawstring Trousers,30,"Women > Pants & Shorts, Sale",@/main/c.png,,,
"""


def write_export(path, platform, header="older", base_url=BASE_URL):
    text = f"{SHOPIFY_HEADERS[header]}\n{SHOPIFY_ROWS}" if platform == "shopify" else WOOCOMMERCE_TABLE
    Path(path).write_text(text.replace("@", base_url), "utf-8-sig")
    return Path(path)


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
