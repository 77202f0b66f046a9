"""What a slot of free text, or of Chinese names, takes and what it hands back."""

from itertools import cycle

import pytest
from runs import IDS, OK, learned, run, writes

REASONS = """it arrived broken/wrong size/the colour is off/it stopped working in a day/it leaks/
the box was crushed/missing a cable/too small for my son/the screen has a crack/it smells bad/
the zip is stuck/I changed my mind/wrong model was sent/it is too loud/wrong colour"""
CHINESE_REASONS = """尺码不对/颜色有色差/包装被压扁了/孩子穿太小了/屏幕有裂痕/味道很大/
拉链卡住了/漏水/电池充不进电/声音太吵/侧面有划痕/质量太差/太重了/电机发烫/家人不喜欢"""
CHORES = "call the dentist/water all the plants/buy a new lamp/book the car in/pay the gas bill"
NAMES = """王伟 李芳 张秀英 刘敏 陈静 杨丽娟 赵强 黄磊 周建军 吴洋 徐勇 孙艳 胡志杰 朱娟 高涛
林明 何小超 郭秀兰 马霞 罗平 梁刚 宋桂英 郑文 谢辉 韩玉玲 唐鹏 冯华 于飞 董红梅 萧波"""


def taught(wording, texts):
    texts = cycle(text.strip() for text in texts.split("/"))
    return learned(
        run(wording.format(id, text), ("act", {"id": id, "text": text}, OK))
        for id, text in zip(IDS, texts, strict=False)
    )


@pytest.mark.parametrize(
    ("wording", "texts", "statements", "orders"),
    [
        (
            "Refund order {}. Reason: {}",
            REASONS,
            ["the strap snapped", "wrong fabric", "scratches on the lid"],
            [
                "use my new card",
                "exchange for a large",
                "I want to swap it",
                "the refund goes to Ann",
            ],
        ),
        (
            "请给订单{}退款，原因：{}",
            CHINESE_REASONS,
            ["带子断了", "面料很粗糙"],
            ["换个大号的", "退差价就行", "昨天已经退过了"],
        ),
    ],
)
def test_a_reason_may_be_new_but_may_not_be_an_order(wording, texts, statements, orders):
    library = taught(wording, texts)
    for text in statements:
        assert writes(library, wording.format(3333, text)) == [("act", {"id": 3333, "text": text})]
    for text in orders:
        assert writes(library, wording.format(3333, text)) == [], text


def test_text_that_was_always_an_order_may_be_a_new_one():
    library = taught("Add to list {}: {}", CHORES)
    assert writes(library, "Add to list 3333: mend the fence") == [
        ("act", {"id": 3333, "text": "mend the fence"})
    ]


def test_a_chinese_name_takes_in_nothing_else():
    library = learned(
        run(f"给{name}发{10 + 3 * n}元红包", ("pay", {"to": name, "amount": 10 + 3 * n}, OK))
        for n, name in enumerate(NAMES.split())
    )
    for name in ("王小明", "欧阳锋", "李开"):
        assert writes(library, f"给{name}发50元红包") == [("pay", {"to": name, "amount": 50})]
    for other in ("王伟补", "王伟少", "王伟停", "王伟妈", "每个人", "王伟李芳"):
        assert writes(library, f"给{other}发50元红包") == [], other
