"""Whether a reply is in another language than the user's."""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from rehearing.conversation.markup import is_data, spoken, without_code
from rehearing.judge.language.context import Context, Mismatch

# Each language's name, and how a user may ask for it. Indonesian stands for Malay too, and so on.
_NAMES = {
    "en": "English englisch anglais inglés inglês inglese engels английск 英语 英文 英語 영어",
    "de": "German deutsch allemand alemán alemão tedesco duits немецк 德语 德文 ドイツ語",
    "fr": "French français französisch francés francês francese французск 法语 法文 フランス語",
    "es": "Spanish español spanisch espagnol espanhol spagnolo испанск 西班牙 スペイン語",
    "pt": "Portuguese português portugiesisch portugais portugués 葡萄牙",
    "it": "Italian italiano italienisch italien итальянск 意大利",
    "nl": "Dutch nederlands niederländisch",
    "sv": "Swedish svenska",
    "da": "Danish dansk norwegian norsk",
    "fi": "Finnish suome",
    "pl": "Polish polsk polnisch",
    "cs": "Czech česk slovak",
    "hr": "Croatian hrvatsk serbian bosnian",
    "ro": "Romanian român",
    "hu": "Hungarian magyar",
    "tr": "Turkish türk",
    "id": "Indonesian indonesia malay",
    "vi": "Vietnamese việt",
    "tl": "Tagalog filipino",
    "sw": "Swahili",
    "ru": "Russian русск russisch russe ruso 俄语 俄文",
    "uk": "Ukrainian українськ украинск",
    "bg": "Bulgarian българск",
    "ar": "Arabic عربي arabisch arabe 阿拉伯",
    "fa": "Persian farsi فارسی",
    "ur": "Urdu اردو",
    "hi": "Hindi हिंदी हिन्दी",
    "zh": "Chinese mandarin chinesisch chinois chino китайск 中文 汉语 中国語",
    "ja": "Japanese japanisch japonais japonés японск 日本語 日语 日文",
    "ko": "Korean koreanisch 한국어 韩语 韩文",
}
_OF_SCRIPT = {"CJK": "zh", "KANA": "ja", "HANGUL": "ko", "DEVANAGARI": "hi"}
_SHARED_SCRIPTS = ("LATIN", "CYRILLIC", "ARABIC")
_LETTERS_IN_A_WORD = {"CJK": 1.5, "KANA": 2, "THAI": 4, "LAO": 4, "KHMER": 4, "MYANMAR": 4}  # written without spaces
_ONLY_ENGLISH = frozenset(
    (
        "the you your and with that this have please would could what which for from are can how my of it i'm i'd"
        " i'll thank help know need there been if want like because not don't you're"
    ).split()
)
_NO_STOPS = str.maketrans(".,!?:*", "      ")
_TRANSLATION = re.compile(r"translat|übersetz|tradu[ciz]|перев[ео]д|翻[译譯訳]|번역")
_QUOTED = re.compile(r"\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|《[^》\n]*》|^[ \t]*[|>].*", re.MULTILINE)
_CODE_WORD = re.compile(r"(?<![!-~])[!-~]*[\d_/@=\\{<][!-~]*")  # also ids and addresses
_WORD = re.compile(r"[A-Za-zÀ-ɏḀ-ỿ']+|[^\s!-ɏ\u2000-\u2bff\u3000-\u303f\uff00-\uffef]+")
_SAMPLE = 600  # characters
_FEWEST_WORDS = 4
_FEWEST_OF_THE_USER = 2  # where the script differs
_LOADING = threading.Lock()


def other_language(text: str, context: Context) -> Mismatch | None:
    """The two languages, if the reply is plainly in one that the user neither wrote nor asked for."""
    reply, said = spoken(text), context.user_texts[-5:]
    if not said or is_data(reply) or (_is_english(reply) and any(map(_is_english, (*said, " ".join(said))))):
        return None
    answer, questions = _prose(_QUOTED.sub(" ", reply)), [_prose(each) for each in said]
    asked = " ".join(questions)
    script, users_script = _script(answer, _FEWEST_WORDS), _script(asked, _FEWEST_OF_THE_USER)
    if script is None or users_script is None or script != _script(_prose(reply), _FEWEST_WORDS):
        return None
    is_too_short_for_kana = (script, users_script) == ("KANA", "CJK") and len(asked) < 8
    if script == users_script:
        mismatch = _in_one_script(answer, questions) if script in _SHARED_SCRIPTS else None
    elif is_too_short_for_kana or any(_is_written_in(script, question) for question in questions):
        mismatch = None
    else:
        mismatch = Mismatch(_name(answer, script), _name(asked, users_script))
    return None if mismatch is None or _was_asked_for(mismatch.said, said) else mismatch


def is_script_in_use(text: str, reference: str, context: Context) -> bool:
    """Whether a reply has the user's script or the reference's, where these differ and that is too short to fault."""
    now, was = _prose(text), _prose(reference)
    scripts = {_script(each, _FEWEST_OF_THE_USER) for each in (was, _prose(" ".join(context.user_texts[-5:])))}
    return _script(was, _FEWEST_WORDS) is None and len(scripts - {None}) == 2 and _script(now, _FEWEST_WORDS) in scripts


def _is_english(text: str) -> bool:
    """A cheap test that spares most English conversations the identifier, which is slow to load."""
    sample = text[:_SAMPLE].replace("’", "'")
    words = sample.lower().translate(_NO_STOPS).split()
    is_ascii = len(sample.encode(errors="replace")) < 1.05 * len(sample)
    return is_ascii and 12 * len(_ONLY_ENGLISH.intersection(words)) >= min(len(words), 24) > 0


def _prose(text: str) -> str:
    return " ".join(_CODE_WORD.sub(" ", without_code(text)[: 2 * _SAMPLE]).split())[:_SAMPLE]


@lru_cache(maxsize=8192)
def _script_of(letter: str) -> str:
    script = unicodedata.name(letter, "").partition(" ")[0]
    return "KANA" if script.startswith(("HIRAGANA", "KATAKANA")) else script


def _words_by_script(prose: str) -> Counter[str]:
    """A Latin word with a capital counts for half, since it may be a name; and for nothing if all of them have one."""
    halves: Counter[str] = Counter()
    words = _WORD.findall(prose)
    has_small_words = any(word.islower() for word in words)
    for word in words:
        script = _script_of(word[0]) if word[0].isalpha() else ""
        if script in _LETTERS_IN_A_WORD:
            for each, letters in Counter(map(_script_of, word)).items():
                halves[each] += round(2 * letters / _LETTERS_IN_A_WORD.get(each, 100))
        elif script:
            halves[script] += 2 if not word[0].isupper() or word is words[0] else has_small_words
    if 6 * halves["KANA"] > halves["CJK"]:
        halves["KANA"] += halves.pop("CJK", 0)
    return +halves


def _script(prose: str, fewest_words: int) -> str | None:
    """The script of nearly all of the words. None for a text too short or too mixed to tell."""
    halves = _words_by_script(prose)
    for script, count in halves.most_common(1):
        if count >= 2 * fewest_words - 1 and count >= 0.75 * halves.total():
            return script
    return None


def _is_written_in(script: str, prose: str) -> bool:
    """Latin words stand in texts of every script. Any word of another script is a sign that the user reads it."""
    return _script(prose, _FEWEST_WORDS) == script if script == "LATIN" else script in _words_by_script(prose)


def _in_one_script(answer: str, questions: list[str]) -> Mismatch | None:
    asked = " ".join(questions)
    words = set(answer.lower().split())
    if len(asked.split()) < _FEWEST_WORDS - 1 or 3 * len(words.intersection(asked.lower().split())) > len(words):
        return None
    said, expected = _language(answer), _language(asked)
    if said is None or expected is None or said == expected:
        return None
    pieces = [*questions, *re.split(r"[.!?:] ", asked)], re.split(r"[.!?:] ", answer)
    is_mixed = said in map(_language, pieces[0]) or expected in map(_language, pieces[1])
    return None if is_mixed else Mismatch(_NAMES[said].split()[0], _NAMES[expected].split()[0])


def _name(prose: str, script: str) -> str:
    code = _language(prose) if script in _SHARED_SCRIPTS else _OF_SCRIPT.get(script)
    if code:
        return _NAMES[code].split()[0]
    return f"{script.title()} script" if script in _SHARED_SCRIPTS else script.title()


def _was_asked_for(language: str, said: list[str]) -> bool:
    text = "\n".join(said).lower()
    names = next((names for names in _NAMES.values() if names.startswith(f"{language} ")), language)
    return bool(_TRANSLATION.search(text)) or any(name in text for name in names.lower().split())


@lru_cache(maxsize=1024)
def _language(prose: str) -> str | None:
    with _LOADING:
        classify = _identifier()
    code, probability = classify(prose)
    return code if probability >= 0.8 else None


@cache
def _identifier() -> Callable[[str], tuple[str, float]]:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # with NumPy and its model, 0.7 s

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(_NAMES))
    classify: Callable[[str], tuple[str, float]] = identifier.classify
    return classify
