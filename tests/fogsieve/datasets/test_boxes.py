"""Each export teaches the pixels that were marked, or is refused with the cause."""

import csv
import io
import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogsieve.datasets.files import Files
from fogsieve.datasets.finder import Finder
from fogsieve.datasets.hints import Hints
from fogsieve.errors import InvalidError

SIZE = (320, 200)
MARKED = (200, 110, 290, 180)
CENTRED = "0.765625 0.725 0.28125 0.35"
OUTLINE = "0.625 0.55 0.90625 0.55 0.90625 0.9 0.625 0.9"
POINTS = ("px,py", "x,y", "PosY,PosX", "max_x,max_y", "x (px),y (px)", "row,col", "u,v")


def read(texts, columns=None, pictures=("1.jpg",)):
    def load(path):
        if path[1:] not in texts:
            raise InvalidError("it is not here")
        text = texts[path[1:]]
        return text.encode() if isinstance(text, str) else text

    files = Files("set", [*pictures, *texts], "/", load)
    return Finder(Hints.parse(None, columns)).examples(files)


def pixels(texts, columns=None):
    (example,) = read(texts, columns)
    assert example.label == "cat"
    return example.box and example.box.in_pixels(*SIZE)


def table(headings, *rows):
    return {"labels.csv": f"file,label,{headings}\n" + "".join(f"1.jpg,cat,{r}\n" for r in rows)}


def yolo(line, settings=""):
    return {"1.txt": f"0 {line}", "data.yaml": f"names: [cat]\n{settings}"}


def coco(size=SIZE, **annotation):
    document = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, **annotation}],
    }
    return {"coco.json": json.dumps(document)}


def via():
    text = io.StringIO()
    text.write("filename,file_size,file_attributes,region_count,region_id,")
    text.write("region_shape_attributes,region_attributes\n")
    shape = json.dumps({"name": "rect", "x": 200, "y": 110, "width": 90, "height": 70})
    csv.writer(text).writerow(["1.jpg", 999, "{}", 1, 0, shape, '{"kind": "cat"}'])
    return text.getvalue()


@pytest.mark.parametrize(
    "export",
    [
        table("xmin,ymin,xmax,ymax", "200,110,290,180"),
        table("width,height,xmin,ymin,xmax,ymax", "160,100,100,55,145,90"),
        table("width,height,xmin,ymin,xmax,ymax", "160,100,0.625,0.55,0.90625,0.9"),
        table("XMin,XMax,YMin,YMax,IsOccluded", "0.625,0.90625,0.55,0.9,0"),
        table("id,x1,y1,x2,y2,score,angle", "17,200,110,290,180,0.9,0"),
        table("width,height,x,y,w,h", "640,400,400,220,180,140"),
        table("xmin,ymin,width,height", "200,110,90,70"),
        table(
            "bbox_x,bbox_y,bbox_width,bbox_height,image_width,image_height", "100,55,45,35,160,100"
        ),
        table("x_center,y_center,width,height", CENTRED.replace(" ", ",")),
        table("xmin,ymin,width,height,image_width,image_height", "2.000,1.100,0.900,0.700,3.2,2.0"),
        table("cx,cy,w,h", "245,145,90,70"),
        table("width,height,xmin,ymin,xmax,ymax", ",,200,110,290,180"),
        {"labels.csv": "file,xmin,ymin,xmax,ymax,cat,dog\n1.jpg,200,110,290,180,1,0"},
        {"labels.csv": "file,animal,xmin,ymin,xmax,ymax\n1.jpg,cat,200,110,290,180"},
        yolo(CENTRED),
        yolo(f"{CENTRED} 0.9"),
        yolo(OUTLINE, "task: obb"),
        yolo(f"{OUTLINE} 0.9", "task: segment"),
        yolo("0.625 0.55 0.90625 0.7 0.7 0.9 0.3", "task: segment"),
        yolo(f"{CENTRED} 0.7 0.65 0.85 0.8", "kpt_shape: [2, 2]"),
        yolo(f"{CENTRED} 0.7 0.65 0.9 0.85 0.8 0.4 0.9", "task: pose"),
        yolo(f"{CENTRED} 0.7 0.65 2 0.85 0.8 1", "kpt_shape: [2, 3]"),
        yolo(f"{CENTRED} 0.7 0.65 1 0 0 0", "task: pose"),
        yolo(CENTRED) | {"1.txt": f"0 {CENTRED}\r\n".encode("utf-16")},
        coco(bbox=[210, 100, 70, 90], attributes={"rotation": 90.0}),
        coco(bbox=[200, 110, 90, 70], attributes={"rotation": 0}, segmentation={"counts": "a"}),
        coco(
            bbox=[], segmentation=[[200, 110, 220, 110, 220, 130], [280, 170, 290, 180, 280, 180]]
        ),
        coco(bbox=[0, 0, 0, 0], segmentation=[[200, 110, 290, 110, 290, 180]]),
        coco(size=(640, 400), segmentation=[[400, 220, 580, 220, 580, 360]]),
    ],
)
def test_the_marked_pixels_are_taught(export):
    assert pixels(export) == MARKED


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        (table("width,height,xmin,ymin,xmax,ymax", "200,320,110,30,180,120"), "turned"),
        (table("width,height,xmin,ymin,xmax,ymax", "100,160,55,15,90,60"), "turned"),
        (table("width,height,xmin,ymin,xmax,ymax", "200,320,.1,.1,.5,.5"), "turned"),
        (table("width,height,xmin,ymin,xmax,ymax", "8,5,0,0,290,180"), "outside"),
        (table("xmin,ymin,xmax,ymax", "200,110,90,70"), "empty"),
        (table("xmin,ymin,xmax,ymax", "1.100,110,1.900,180"), "thousands"),
        (table("cx,cy,w,h,angle", "245,145,70,90,90"), "rotated"),
        (table("x,y,w,h", CENTRED.replace(" ", ",")), "--columns"),
        (table("x1,y1,x2,y2,x3,y3,x4,y4", "200,110,290,120,290,180,200,180"), "'x3'"),
        (table("x,y,width,height,original_width,original_height", "62,55,28,35,320,200"), "origi"),
        (table("x,y,bw,bh,width,height", "200,110,90,70,320,200"), "'bw'"),
        (table("Roi.X1,Roi.Y1,Roi.X2,Roi.Y2", "200,110,290,180"), "--columns"),
        *((table(point, "245,145"), "--columns") for point in POINTS),
        (table("width,height,xmin,ymin,xmax,ymax", "NaN,100,100,55,145,90"), "in place of numbers"),
        (table("width,height,xmin,ymin,xmax,ymax", "160,inf,100,55,145,90"), "in place of numbers"),
        (table("width,height,xmin,ymin,xmax,ymax", "160,,100,55,145,90"), "in place of numbers"),
        (table("width,height,xmin,ymin,xmax,ymax", "-160,100,100,55,145,90"), "outside"),
        (coco(size=(math.nan, 400), bbox=[20, 20, 90, 70]), "size is not two"),
        (table("x,y,radius", "245,145,40"), "--columns"),
        (table("l,t,w,h", "200,110,90,70"), "--columns"),
        (table("links,oben,rechts,unten", "200,110,290,180"), "--columns"),
        (table("von,ab,breit,hoch", "200,110,90,70", "20,10,9,7"), "--columns"),
        (table("von,ab,breit,hoch", "200,110,90,70"), "--columns"),
        (table("von,ab,width,height", "200,110,90,70"), "--columns"),
        (table("von,note,ab,breit,hoch", "200px,a,110px,90px,70px"), "--columns"),
        (table("cx,cy,w,h,winkel", "245,145,70,90,90"), "'winkel'"),
        (table("top_left,bottom_right", '"(200, 110)","(290, 180)"'), "--columns"),
        (table("where", '"[200.0, 110.0, 90.0, 70.0]"'), "--columns"),
        (table("where", "\"[{'x': 200, 'y': 110}]\""), "--columns"),
        (table("EncodedPixels", "35400 90 35720 90"), "--columns"),
        ({"labels.csv": "file,labels\n1.jpg,cat 200 110 90 70"}, "--columns"),
        ({"labels.csv": "1.jpg,200,110,290,180,cat"}, "--columns"),
        ({"labels.csv": via()}, "VIA"),
        (yolo(f"{CENTRED} 0.7 0.65 0.85 0.8"), "task: pose"),
        (yolo(f"{CENTRED} 0.7 0.65 0.9 0.85 0.8 0.4"), "task: pose"),
        (yolo(f"{CENTRED} 0.5\n0 {CENTRED} 1.57"), "angles"),
        (yolo(f"{CENTRED} 0.9 1\n0 {CENTRED} 0.9 2"), "tracks"),
        (yolo(f"{CENTRED} 0.7 0.65 2 0.85 0.8 1"), "task: pose"),
        (yolo(f"{CENTRED} 0.7 0.65 1 0.85 0.8 2"), "task: pose"),
        (yolo(OUTLINE), "task: obb"),
        (yolo("245 145 90 70"), "not fractions"),
        (coco(bbox=[245, 145, 70, 90, 90]), "rotated"),
        (coco(bbox=[245, 145, 70, 90, 1.57], segmentation=[[200, 110, 290, 180]]), "rotated"),
        (coco(bbox=[210, 100, 70, 90], rotation=90), "rotated"),
        (coco(bbox=[200, 110, 290, 180], bbox_mode=0), "is not"),
        (coco(bbox=[0.625, 0.55, 0.28, 0.35]), "fractions"),
        (coco(segmentation={"size": [200, 320], "counts": "abc"}), "no bbox"),
        (coco(keypoints=[210, 120, 2]), "no bbox"),
        (coco(size=(400, 640), bbox=[20, 20, 90, 70]), "turned"),
        (coco(size=(640, 640), bbox=[20, 20, 90, 70]), "stretched"),
    ],
)
def test_what_may_be_other_pixels_is_refused(export, cause):
    with pytest.raises(InvalidError, match=cause):
        pixels(export)


@pytest.mark.parametrize(
    "export",
    [
        table("width_m,taken,note", '2.5,"Mar 10, 2024",1 of 2 doors at 3 or 4 m'),
        table("lux,day", "300,17"),
        table("id,width,height,fold", "17,320,200,3"),
        table("temperature,humidity,taken", '"21,5","-4,5",10.03.2024'),
        table("width_m,taken,box,note", "2.5,2024-03-10 12:30:00,17,top shelf"),
        {"labels.csv": "file,left,top,right,bottom,x,y,cat\n1.jpg,0,0,0,0,0,0,1"},
        table("note", "a") | {"masks.csv": "file,mask\n1.jpg,1_mask.png"},
        coco(bbox=[], segmentation=[], tags=["night"]),
    ],
)
def test_other_columns_and_fields_leave_the_picture_whole(export):
    assert pixels(export) is None


@pytest.mark.parametrize(
    ("export", "box"),
    [
        (table("width,height,bytes,year", "320,200,51234,2024"), None),
        (table("temperature,humidity,pressure,lux", "21.5,40,1013,300"), None),
        (table("xmin,ymin,xmax,ymax,box_width,box_height", "200,110,290,180,90,70"), MARKED),
        (table("xmin,ymin,xmax,ymax,width,height", "200,110,290,180,90,70"), MARKED),
        (table("nose_x,nose_y,x1,y1,x2,y2", "210,120,200,110,290,180"), MARKED),
        (table("x,y,width,height", "0.625,0.55,0.28125,0.35"), MARKED),
    ],
)
def test_unknown_numbers_are_refused_with_the_columns_that_read_the_table(export, box):
    with pytest.raises(InvalidError, match="--columns") as refusal:
        pixels(export)
    advice = re.search(r"left=\S+" if box else "box=none", str(refusal.value))
    assert pixels(export, advice[0]) == box


@given(
    st.lists(st.text("abcdxyz_", min_size=3), min_size=4, max_size=4),
    st.lists(st.integers(2, 999) | st.floats(0.001, 0.999), min_size=4, max_size=4),
)
def test_a_box_under_any_other_headings_never_teaches_the_whole_picture(headings, numbers):
    with pytest.raises(InvalidError, match="--columns"):
        pixels(table(",".join(headings), ",".join(map(str, numbers))))


def test_what_open_images_says_is_not_shown_is_no_label():
    rows = "ImageID,Source,LabelName,Confidence\n1,human,dog,0\n1,human,cat,1\n2,human,dog,0.0"
    found = read({"labels.csv": rows}, pictures=["1.jpg", "2.jpg"])
    assert [example.label for example in found] == ["cat", None]


def test_outlines_of_several_lengths_are_no_poses():
    found = read(yolo(f"{OUTLINE}\n0 0 0 0.5 0 0.25 0.5"))
    assert [example.box.in_pixels(*SIZE) for example in found] == [MARKED, (0, 0, 160, 100)]


def test_yolos_boxes_count_beside_class_folders():
    pictures = ["cat/1.jpg", "dog/2.jpg"]
    boxes = {"cat/1.txt": f"0 {CENTRED}", "dog/2.txt": f"1 {CENTRED}"}
    found = read(boxes | {"classes.txt": "cat\ndog"}, pictures=pictures)
    taught = [(example.label, example.box.in_pixels(*SIZE)) for example in found]
    assert taught == [("cat", MARKED), ("dog", MARKED)]
    for names in ({}, {"classes.txt": "dog\ncat"}):
        with pytest.raises(InvalidError, match="YOLO's text files lie beside"):
            read(boxes | names, pictures=pictures)
    captions = read({"cat/1.txt": "2 cats on a mat"}, pictures=pictures)
    assert [(each.label, each.box) for each in captions[:2]] == [("cat", None), ("dog", None)]


def test_columns_may_be_named_by_heading_or_number():
    headless = {"a.csv": "1.jpg,200,110,290,180,cat"}
    assert pixels(headless, "left=2,top=3,right=4,bottom=5,label=6") == MARKED
    assert pixels(headless, "label=6,box=none") is None
    centres = {"center_x": "x", "centre_y": "Y", "width": "w", "height": 6}
    assert pixels(table("x,y,w,h", CENTRED.replace(" ", ",")), centres) == MARKED
    resized = table("x1,y1,x2,y2,old_w,old_h", "100,55,145,90,160,100")
    assert pixels(resized, "picture_width=old_w,picture_height=old_h") == MARKED
    pairs = {"a.csv": "before,after,label\n1.jpg,2.jpg,cat"}
    found = read(pairs, "picture=after", ["1.jpg", "2.jpg"])
    assert [example.label for example in found] == [None, "cat"]


@pytest.mark.parametrize(
    ("export", "columns", "cause"),
    [
        (table("x", "1"), "label", "ROLE=COLUMN"),
        (table("x", "1"), "left=1,top=2", "ROLE=COLUMN"),
        (table("x", "1"), "colour=1", "ROLE=COLUMN"),
        (table("x", "1"), "label=kind", "no column 'kind', only 'file', 'label', 'x'"),
        (table("x", "1"), "label=4", "no column '4'"),
        (yolo(CENTRED), "box=none", "no table"),
        (coco(bbox=[200, 110, 90, 70]), "box=none", "not a table"),
    ],
)
def test_columns_that_cannot_be_used_are_refused(export, columns, cause):
    with pytest.raises(InvalidError, match=cause):
        read(export, columns)


@pytest.mark.parametrize(
    ("text", "cause"), [(via(), "VIA"), ("file,label\n1.jpg,Tür".encode("cp1252"), "--encoding")]
)
def test_a_table_that_is_not_read_makes_no_class_of_a_lone_folder(text, cause):
    with pytest.raises(InvalidError, match=cause):
        read({"export.csv": text}, pictures=["monday/1.jpg"])


def test_boxes_count_beside_class_folders_that_agree():
    pictures = ["cat/1.jpg", "dog/2.jpg"]
    rows = "\n1.jpg,0,200,110,290,180\n2.jpg,1,0,0,9,9"
    found = read({"labels.csv": "file,label,x1,y1,x2,y2" + rows}, pictures=pictures)
    taught = [(example.label, example.box.in_pixels(*SIZE)) for example in found]
    assert taught == [("cat", MARKED), ("dog", (0, 0, 9, 9))]
    with pytest.raises(InvalidError, match="--columns"):
        read({"labels.csv": "file,label,x0,y0,x9,y9" + rows}, pictures=pictures)
    with pytest.raises(InvalidError, match="move it away"):
        read({"boxes.csv": "file,x1,y1,x2,y2\n1.jpg,200,110,290,180"}, pictures=pictures)


def test_yolos_names_in_a_code_page_must_be_named():
    with pytest.raises(InvalidError, match=r"classes\.txt: .*--encoding"):
        read({"1.txt": f"0 {CENTRED}", "classes.txt": "Tür".encode("cp1252")})


def test_an_outline_that_looks_like_a_pose_is_read_once_that_is_said():
    line = "0.5 0.5 0.6 0.5 0.55 0.6"
    with pytest.raises(InvalidError, match="task: segment"):
        pixels(yolo(line))
    assert pixels(yolo(line, "task: segment")) == (160, 100, 192, 120)


@given(
    st.tuples(st.integers(80, 240), st.integers(70, 130)),
    st.tuples(st.integers(10, 90), st.integers(10, 90)),
    st.integers(1, 359),
)
def test_a_rotated_box_is_the_same_in_coco_and_in_yolo(centre, size, degrees):
    (x, y), (width, height) = centre, size
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [
        complex(x, y) + turn * complex(across * width, down * height) / 2
        for across, down in ((-1, -1), (1, -1), (1, 1), (-1, 1))
    ]
    line = " ".join(f"{point.real / SIZE[0]} {point.imag / SIZE[1]}" for point in corners)
    bbox = [x - width / 2, y - height / 2, width, height]
    from_coco = pixels(coco(bbox=bbox, attributes={"rotation": degrees}))
    assert from_coco == pytest.approx(pixels(yolo(line, "task: obb")), abs=1)


def test_thousands_of_namesakes_are_told_apart():
    pictures = [f"{n}/images/0.jpg" for n in range(5_000)]
    rows = "".join(f"/old/{path},kind {n}\n" for n, path in enumerate(pictures))
    found = read({"a.csv": "file,label\n" + rows}, "label=label", pictures)
    assert [example.label for example in found] == [f"kind {n}" for n in range(5_000)]
