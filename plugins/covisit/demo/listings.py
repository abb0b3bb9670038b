"""The portal's synthetic housing projects, and the three tables that describe them."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class City(NamedTuple):
    id: int
    web_id: int
    name: str
    key: str
    price: int  # yuan per square metre, for a middling flat
    centre: tuple[float, float]
    districts: tuple[str, ...]


class Project(NamedTuple):
    id: int
    list_id: int
    name: str
    city: City
    district: int
    level: int  # an index into LEVELS
    price: int
    appeal: float  # how often it is looked at; 0 for a listing too new to have been seen
    is_sold: bool
    is_hidden: bool


CITIES = (
    City(
        1,
        25,
        "南京 Nanjing",
        "nj",
        30_000,
        (118.79, 32.06),
        ("鼓楼 Gulou", "建邺 Jianye", "江宁 Jiangning", "浦口 Pukou"),
    ),
    City(
        2,
        512,
        "苏州 Suzhou",
        "sz",
        26_000,
        (120.59, 31.30),
        ("姑苏 Gusu", "虎丘 Huqiu", "吴中 Wuzhong", "相城 Xiangcheng"),
    ),
    City(
        3,
        551,
        "合肥 Hefei",
        "hf",
        18_000,
        (117.23, 31.82),
        ("蜀山 Shushan", "包河 Baohe", "庐阳 Luyang", "瑶海 Yaohai"),
    ),
)
#: Each price level's kind of home, and its price against the city's.
LEVELS = (("公寓 Flats", 0.6), ("花园 Gardens", 1.0), ("别墅 Villas", 2.1))
VILLAS = 2
THEMES = (
    *("翠湖 Jade Lake", "枫林 Maple", "江畔 Riverside", "晨光 Sunrise", "竹溪 Bamboo Creek", "银杏 Ginkgo"),
    *("云山 Cloud Hill", "荷塘 Lotus", "松涛 Pine", "明月 Moonlight", "柳岸 Willow", "桂香 Osmanthus"),
)
DISTRICTS_PER_CITY = 4
PROJECTS_PER_LEVEL = 10
ON_SALE = 3
SOLD_OUT = 4


def projects(seed: int) -> list[Project]:
    """Make up the housing projects: ten for each city, district and price level."""
    random = np.random.default_rng(seed)
    made: list[Project] = []
    for city, district, level in product(CITIES, range(DISTRICTS_PER_CITY), range(len(LEVELS))):
        kind, price_factor = LEVELS[level]
        themes = random.permutation(THEMES)[:PROJECTS_PER_LEVEL]
        for rank, theme in enumerate(themes):
            price = city.price * price_factor * (1.3 - 0.2 * district) * random.uniform(0.9, 1.1)
            is_new = rank == PROJECTS_PER_LEVEL - 1 and level == district
            made.append(
                Project(
                    id=50_001 + len(made),
                    list_id=1001 + sum(project.city == city for project in made),  # unique only within a city
                    name=_bilingual_name(city.districts[district], theme, kind),
                    city=city,
                    district=district,
                    level=level,
                    price=int(round(price, -2)),
                    appeal=0 if is_new else (rank + 2) ** -0.7,
                    is_sold=len(made) % 13 == 3 and not is_new,
                    is_hidden=len(made) % 37 == 8 and not is_new,
                )
            )
    return made


def _bilingual_name(*parts: str) -> str:
    """Join parts such as "鼓楼 Gulou" and "枫林 Maple" as "鼓楼枫林 Gulou Maple"."""
    halves = [part.split(" ", 1) for part in parts]
    chinese_name = "".join(chinese for chinese, _ in halves)
    english_name = " ".join(english for _, english in halves)
    return f"{chinese_name} {english_name}"


def tables(listed: list[Project]) -> dict[str, pa.Table]:
    """The portal's three tables of these projects and their cities, by table name."""
    channels = [(project, "villa" if project.level == VILLAS else "newhouse") for project in listed]
    # Some estates of villas sell flats too, and so appear under two channels.
    channels += [(project, "newhouse") for project in listed if project.level == VILLAS and project.id % 10 == 1]
    return {
        "dwb_web_w_channel": pa.Table.from_pylist([_channel_row(*pair) for pair in channels]),
        "dwb_web_project": pa.Table.from_pylist([_project_row(project) for project in listed]),
        "dwd_city_info": pa.Table.from_pylist([_city_row(city) for city in CITIES]),
    }


def _city_row(city: City) -> dict[str, object]:
    return {"city_id": city.id, "city_id_web_ip": city.web_id, "city_name": city.name, "city_key": city.key}


def _channel_row(project: Project, channel: str) -> dict[str, object]:
    return {
        "prj_id": project.id,
        "itemname": project.name,
        "channel": channel,
        "price": project.price,
        "price_more": f"{project.price}元/㎡",
        "salestat": SOLD_OUT if project.is_sold else ON_SALE,
    }


def _project_row(project: Project) -> dict[str, object]:
    east, north = project.city.centre
    district = project.city.districts[project.district]
    return {
        "prj_id": project.id,
        "prj_listid": project.list_id,
        "prj_city": project.city.id,
        "prj_dist": district,
        "prj_block": f"{district} {project.id % 3 + 1}",
        "map_x": round(east + 0.05 * project.district + 0.002 * (project.id % 11), 4),
        "map_y": round(north - 0.03 * project.district + 0.002 * (project.id % 7), 4),
        "prj_disp": int(not project.is_hidden),
    }
