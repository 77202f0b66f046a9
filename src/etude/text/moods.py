"""How people show a mood without naming it. An embedder knows topics, and misses these."""

import re
from dataclasses import dataclass

from etude.text.tokens import fold


@dataclass(frozen=True)
class Mood:
    label: str
    names: re.Pattern[str]
    """What a strategy calls it."""
    signs: re.Pattern[str]
    """What a person in it says."""


def _pattern(english: str, chinese: str) -> re.Pattern[str]:
    """Alternatives are parted by commas. English ones are whole words."""
    whole, anywhere = ("|".join(re.split(r",\s+", part.strip())) for part in (english, chinese))
    return re.compile(rf"(?<![a-z])(?:{whole})(?![a-z])|{anywhere}")


def _mood(label: str, names: tuple[str, str], signs: tuple[str, str]) -> Mood:
    return Mood(label, _pattern(*names), _pattern(*signs))


PARTING = _mood(
    "saying goodbye",
    ("goodbye, bye, farewell, signs off, ends the (?:chat|call|conversation)", "再见, 告别, 道别"),
    (
        "(?:good)?bye, see you, good night, that(?:'s| is| will be) (?:all|everything)",
        "再见, 拜拜, 晚安, 回头聊, 先这样",
    ),
)
THANKING = _mood(
    "giving thanks",
    ("thanks?, grateful", "感谢, 道谢, 谢谢"),
    (r"thanks?(?! to), appreciated?, grateful, cheers, thx", "谢谢, 感谢, 多谢, 辛苦了"),
)
GREETING = _mood(
    "greeting",
    (r"greet\w*, hello, hi", "打招呼, 问好, 你好"),
    ("^(?:hi|hello|hey|good (?:morning|afternoon|evening))", "^(?:[你您]好|嗨|[早晚]上好|在吗)"),
)
MOODS = (
    _mood(
        "angry",
        (
            r"""angry, anger, furious, upset, mad, annoyed, irritated, irate, frustrat\w+, rude,
            unhappy, dissatisfied, complain\w*, hostile, abusive, swears, shouts""",
            "生气, 愤怒, 发火, 发脾气, 不满意?, 不高兴, 抱怨, 投诉, 情绪激动, 骂人",
        ),
        (
            r"""angry, furious, livid, upset, annoy\w+, frustrat\w+, outrage\w*, ridiculous,
            unacceptable, useless, incompetent, pathetic, disgrace\w*, appalling, disgust\w+,
            fed up, sick (?:and tired )?of, had enough, worst, terrible, awful, rubbish, garbage,
            how dare, how many times, waste of, what a joke, damn\w*, wtf, pissed, fuck\w*, idiots?,
            so mad, last straw, never again""",
            """生气, 气死, 气人, 火大, 愤怒, 投诉, 差劲, 太差, 垃圾, 太过分, 离谱, 受够, 什么破,
            什么态度, 搞什么, 岂有此理, 忍无可忍, 烦死, 太烂, 不满意, 坑人""",
        ),
    ),
    _mood(
        "confused",
        (
            r"confus\w+, puzzled, (?:does not|doesn't|do not|don't|cannot) (?:understand|follow)",
            "困惑, 疑惑, 听不懂, 看不懂, 不明白, 不理解, 没听懂",
        ),
        (
            r"""confus\w+, (?:don't|do not|didn't|can't) (?:\w+ )?(?:understand|follow|get it),
            no sense, (?:doesn't|not) mak\w+ (?:any )?sense, i'm lost, lost me, huh,
            what do you mean, over my head""",
            "[没不]太?(?:明白|懂|理解), 没[听看搞](?:懂|明白), [啥什]么?意思, 糊涂, 一头雾水",
        ),
    ),
    _mood(
        "in a hurry",
        ("hurry, rush(?:ed)?, urgent, impatient, short of time", "着急, 赶时间, 紧急, 催促"),
        (
            r"""hurry, in a rush, urgent\w*, asap, ^quick(?:ly)?(?=\W\W), be quick, no time,
            running late, make it (?:quick|fast), don't have (?:much time|all day)""",
            "着急, 快点, 赶紧, 赶时间, 来不及, 紧急, 尽快, 急用, 很急",
        ),
    ),
    _mood(
        "hesitant",
        (
            r"hesita\w+, undecided, unsure, uncertain, reluctant, (?:cannot|can't) decide",
            "犹豫不决, 犹豫, 迟疑, 拿不定主意, 纠结",
        ),
        (
            r"""think (?:it over|about it), on the fence, (?:can't|cannot) decide, sleep on it,
            maybe later, not convinced, second thoughts, undecided,
            not (?:so )?sure(?=\W*$|\W\W| i| about| yet| whether)""",
            "再(?:考虑|想想|看看), 考虑(?:考虑|一下), 没想好, 犹豫, 纠结, 拿不定",
        ),
    ),
    _mood(
        "worried",
        (
            r"worrie[sd], anxious, nervous, afraid, scared, stressed, panic\w*",
            "担心, 焦虑, 紧张, 害怕, 不安",
        ),
        (
            r"worr(?:ied|ying), anxious, nervous, scared, terrified, panic\w*, freaking out",
            "担心, 焦虑, 紧张, 害怕, [好很心]慌, 忐忑",
        ),
    ),
    _mood(
        "sad",
        (
            "sad, depressed, feels? (?:down|low), discouraged",
            "难过, 伤心, 沮丧, 情绪低落, 心情不好",
        ),
        (
            r"""sad, depress\w+, miserable, heartbroken, hopeless, in tears,
            feel\w* (?:\w+ )?(?:down|low|blue|empty)""",
            "难过, 伤心, 沮丧, 想哭, 心情[很不]?(?:差|不好), 低落, 郁闷",
        ),
    ),
    THANKING,
    GREETING,
    PARTING,
)

_DENIED = re.compile(r"(?:\bnot|n't|\bnever|\bno) (?:\w+ )?$|[不没别][太很是有用]?$")
_ASSENT = _pattern(
    "^(?:yes|yeah|no|ok(?:ay)?|sure|great|good|fine)(?=\\W*$|,)", "^(?:好的|是的|嗯)"
)


def without_courtesies(text: str) -> str:
    text = fold(text)
    for pattern in (GREETING.signs, _ASSENT, THANKING.signs, PARTING.signs):
        text = pattern.sub("", text).lstrip(" ,.!")
    return text


def shows(text: str, mood: Mood) -> bool | None:
    """True if a text shows a mood, and False if it only denies it."""
    text = fold(text)
    signs = mood.signs.finditer(text)
    denials = [bool(_DENIED.search(text[: sign.start()][-20:])) for sign in signs]
    return not all(denials) if denials else None
