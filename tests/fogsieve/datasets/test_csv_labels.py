import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogsieve.datasets.examples import FRACTIONS, Box
from fogsieve.datasets.files import Files
from fogsieve.datasets.hints import Hints
from fogsieve.datasets.layouts import examples_by
from fogsieve.errors import InvalidError

PICTURES = ["images/0.jpg", "images/1.jpg", "images/my photo.JPG"]
CLEAN = "file,label\n0.jpg,café\n1.jpg,007\nmy photo.JPG,café\n"
EXPECTED = ["café", "007", "café"]


def examples(data, pictures=PICTURES, encoding=None, columns=None):
    data = data.encode() if isinstance(data, str) else data
    files = Files("set", pictures, "/set", load=None)
    return examples_by(files, "/set/labels.csv", data, Hints.parse(encoding, columns))


def labels(data, *args, **options):
    return [example.label for example in examples(data, *args, **options)]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", ",,\n,,,\n")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our pictures,\nMade on,Monday\n\n" + CLEAN,
        CLEAN.partition("\n")[2],
        CLEAN.replace("file,label", "Datei,Sorte"),
        CLEAN.replace("file,label", " File Name , CLASS NAME "),
        CLEAN + "file,label\n1.jpg,007",
        CLEAN.replace("é", "e\u0301").replace(".jpg", "").replace(".JPG", ""),
        ",id,breed\n0,1,007\n1,0,café\n2,my photo,café",
        "id,image_id,label\n0,1,007\n1,0,café\n0,my photo,café\nmy photo,,",
        "file,café,007,fold\n0.jpg,1,0,1\n1.jpg,0,1,0\nmy photo.JPG,1,0,1",
        "label,note,path\n"
        "café,,C:\\me\\images\\0.JPG\n007,hm,./images/1.jpg\ncafé,,/images/my photo.jpg",
        "file,class_id,class_name\n0.jpg,4,café\n1.jpg,5,007\nmy photo.JPG,4,café",
        "filename, 007, Unlabeled, café\n0.jpg, 0, 0, 1\n1.jpg, 1, 0, 0\nmy photo.JPG, 0, 0, 1",
        "file,café,007\n-,-,-\n0.jpg,1e0,0\n1.jpg,0,1\nmy photo.JPG,1,0\nTotal,2,1",
        "id;café;007;note\n0;1,0;0,0;a\n1;FALSE;TRUE;b\nmy photo;x;;c",
        '"annotation_id","annotator","choice","id","image","lead_time"\n'
        '0,"1","café",0,"/data/upload/3/0a1b2c3d-0.jpg",1.5\n'
        '1,"1","007",1,"/data/local-files/?d=shots/1.jpg",2.5\n'
        '2,"1","café",2,"/data/upload/3/99aabbcc-my_photo.JPG",0.5\n',
        "url,label\nhttps://x/0.jpg?v=1,café\ns3://x/1.jpg,007\nhttps://x/my%20photo.JPG,café",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(data):
    assert labels(data) == EXPECTED


@given(
    st.lists(
        st.text("ab,;\t\"' é猫", min_size=1).map(lambda text: f"x{text}x"), min_size=3, max_size=3
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_label_survives_a_spreadsheets_quoting(names, delimiter, quoting):
    rows = [("file", "label"), *zip(PICTURES, names, strict=True)]
    text = table(rows, delimiter=delimiter, quoting=quoting)
    assert labels(text) == [" ".join(name.split()) for name in names]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("größe", "cp1252"),
        ("Zoë’s – 5 °C", "cp1252"),
        ("cat", "utf-16-le"),
        ("cat", "utf-32"),
        ("良品", "cp932"),
        ("りんご", "cp932"),
        ("苹果", "gbk"),
        ("груша", "cp1251"),
        ("jabłko", "cp1250"),
        ("Möwe", "cp850"),
    ],
)
def test_another_code_page_must_be_named(label, encoding):
    data = CLEAN.replace("café", label).encode(encoding)
    with pytest.raises(InvalidError, match="--encoding"):
        labels(data)
    assert labels(data, encoding=encoding)[0] == label
    assert labels(CLEAN, encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.jpg,", "no label"),
        ("1.jpg,cat\n1.jpg,dog", "several labels"),
        ("1.jpg,cat, black", "in quotes"),
        ('1.jpg,"{""choices"": [""cat"", ""dog""]}"', "several labels"),
        ("1.jpg,\u202ecat", "direction"),
    ],
)
def test_a_doubtful_row_costs_only_its_picture(row, cause):
    first, second, third, gone = examples(CLEAN.replace("1.jpg,007", row) + "gone.jpg,cat")
    assert (first.label, second.label, third.label) == ("café", None, "café")
    assert cause in second.error
    assert gone.error == "labels.csv names it, but it is not here"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "names none"),
        ("file,label\nother.jpg,cat", "names none"),
        ("file,colour,size\n0.jpg,red,big", "no column is headed 'label'"),
        ("file,label,class\n0.jpg,red,big", "'label' and 'class' may each"),
        ("file,cat,dog\n0.jpg,1,1", "several labels"),
        ("image,annotator,choice\n0.jpg,1,", "no label"),
        ("file,label,xmin,ymin,xmax\n0.jpg,a,1,2,3", "four columns"),
        ("file;label;xmin;ymin;xmax;ymax\n0.jpg;a;1;1;9;1,200", "thousands"),
        ("file,state,dark,wet\n0.jpg,on,0,1\n1.jpg,off,1,0\nmy photo,on,0,1", "may be in 'state'"),
        ("file,part\n0.jpg,train\n1.jpg,test", "parts of a data set"),
        ("file,label\n0.jpg,masks/0.png", "names of files"),
        ("file,timestamp\n0.jpg,17\n1.jpg,18", "notes"),
        ("id,name\n0,cat\n1,dog", "a list of classes"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_table_that_is_not_clear_says_why(data, cause):
    with pytest.raises(InvalidError, match=cause):
        examples(data)


def test_flags_are_classes_only_where_nothing_else_explains_them():
    assert labels("file,label,is_valid\n0.jpg,0,False\n1.jpg,1,True")[:2] == ["0", "1"]
    assert labels("file,target,miss\n0.jpg,0,1\n1.jpg,1,0")[:2] == ["miss", "target"]
    assert labels("file,cat\n0.jpg,1\n1.jpg,1")[:2] == ["cat", "cat"]
    spoilt = examples("file,a,b\n0.jpg,#N/A,0\n1.jpg,0,1\nmy photo.JPG,1,0")
    assert [example.label for example in spoilt] == [None, "b", "a"]
    assert "'a' is '#N/A'" in spoilt[0].error


def test_namesakes_are_told_apart_by_their_folders():
    pictures = ["a/x/1.jpg", "b/x/1.jpg", "c/2.jpg"]
    rows = "file,label\n/old/b/x/1.jpg,B\n/old/a/x/1.jpg,A\n/old/d/2.jpg,D"
    assert labels(rows, pictures) == ["A", "B", None, None]
    with pytest.raises(InvalidError, match="2 pictures are called so"):
        labels("file,label\n1.jpg,A", pictures)
    with pytest.raises(InvalidError, match="not here"):
        labels("file,label\ntrain/1.jpg,A", ["test/1.jpg"])


def test_boxes():
    rows = "filename;width;class;xmin;ymin;xmax;ymax\n0.jpg;64;a;1;2;30;40\n0.jpg;64;b;0;0,5;1;1"
    boxes = [example.box for example in examples(rows)[:2]]
    assert boxes == [Box(1, 2, 30, 40), Box(0, 0.5, 1, 1, FRACTIONS)]
    assert examples("file,label,x,y,width,height\n0.jpg,a,1,2,30,40")[0].box == Box(1, 2, 31, 42)
    drawn = json.dumps([{"x": 25, "y": 0, "width": 50, "height": 50, "rectanglelabels": ["a"]}])
    first = examples(table([("image", "label"), ("0.jpg", drawn)]))[0]
    assert (first.label, first.box) == ("a", Box(0.25, 0, 0.75, 0.5, FRACTIONS))


def test_label_studios_column_may_have_any_name():
    headings = "annotation_id,annotator,created_at,gate,id,image,lead_time,updated_at\n"
    rows = (
        f"{n},1,2026-05-0{n},{label},{n},/data/upload/1/ab12cd34-{name},2.{n},2026-06-0{n}\n"
        for n, (name, label) in enumerate([("0.jpg", "open"), ("1.jpg", "shut")], 1)
    )
    assert labels(headings + "".join(rows), PICTURES[:2]) == ["open", "shut"]


def test_label_studios_captions_are_no_classes():
    names = [f"p{n}.jpg" for n in range(25)]
    headings = "annotation_id,annotator,created_at,caption,id,image,lead_time,updated_at\n"
    rows = (f"{n},1,today,a view of {n} hills,{n},{name},2,today\n" for n, name in enumerate(names))
    with pytest.raises(InvalidError, match="notes"):
        examples(headings + "".join(rows), names)


@pytest.mark.parametrize("cell", ["#N/A", "#NV", "#REF!", "#DIV/0!", "#¡VALOR!", "#NAME?", "n/a"])
def test_a_spreadsheets_error_is_no_label(cell):
    found = examples(f"file,label\n0.jpg,{cell}\n1.jpg,#1\n", PICTURES[:2])
    assert [each.label for each in found] == [None, "#1"]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("café", "mac_roman"), ("Größe", "mac_roman"), ("blå", "mac_roman"), ("třešeň", "cp1250")],
)
def test_other_latin_code_pages_are_not_taken_for_the_western_one(label, encoding):
    data = f"file,label\n0.jpg,{label}\n".encode(encoding)
    with pytest.raises(InvalidError, match="--encoding"):
        labels(data)
    assert labels(data, PICTURES[:1], encoding) == [label]
