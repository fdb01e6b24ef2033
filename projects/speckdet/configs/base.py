"""The settings that every config has, with their defaults."""

from detectron2.config import LazyCall as L
from detectron2.data import build_detection_test_loader, get_detection_dataset_dicts

from speckdet.loading.augment import Augmentation
from speckdet.loading.batches import StepLoader
from speckdet.loading.crops import CropSampler

data = dict(
    source=None,  # a folder, a label file, a data.yaml, a benchmark or a registered set
    learn_from=None,  # files and folders of unlabelled imagery to learn from too
    format=None,  # the label format, when the folder holds more than one
    class_field=None,  # the field of vector labels, or the column of a table, that has the class
    aoi=None,  # a vector file; only the ground inside its polygons is used
    unlabelled=None,  # whether images without a label file are "empty", or to "skip"
    shape=None,  # "box", "oriented" or "point"; None: the labels decide
    match_distance=None,  # in px, for scoring points; None: 10
    find_leaks=True,  # keep near copies and the ground of val and test out of training
    as_published=False,  # take the splits whole, and validate on none that is reported
    classes=None,  # the names of the classes to learn; None: all of them
    train_split="train",
    val_split="val",  # None: no validation, and the last weights are kept
    bands=None,  # band numbers, from 1; None: all of them
    optional_bands=None,  # names of bands that the model learns to do without
    resample=True,  # bring all images to their median resolution
    zoom=1.0,  # a factor on every image, also in use; or a lazy call for it, as in `fit`
    # For images that don't state them. Each is the flag of its name.
    band_names=None,
    unit=None,
    value_scale=None,
    value_offset=None,
    resolution=None,
    # Lazy calls that are given `objects`, the `TrainingObjects` of speckdet.fitting.objects.
    # Each is replaced by its result, which the model reads as "${data.fit.NAME}".
    fit={},
    # Filled in from the data.
    model_input=None,  # its bands, values, resolution, zoom and order of channels
    num_classes=1,
    channels=3,
    pixel_mean=[123.675, 116.28, 103.53],
    pixel_std=[58.395, 57.12, 57.375],
)

dataloader = dict(
    batch_size=8,  # over all processes
    workers=None,  # None: by the cores for a GPU, and none for a CPU
    cache_megabytes=2048,  # the decoded images are kept in memory, if they fit in this
    disk_cache_megabytes=32_768,  # else in a temporary file of at most this
    crops=L(CropSampler)(
        size=800,
        object_share=0.0,
        mosaic=0.0,
        augmentation=L(Augmentation)(
            scale=0.0,
            flip_horizontal=0.5,
            flip_vertical=0.0,
            transpose=0.0,
            brightness=0.0,
            contrast=0.0,
            colour=0.0,
        ),
    ),
    # With a mapper, the model is given whole images as that makes them, and no crops.
    train=L(StepLoader)(
        total_batch_size="${..batch_size}", num_workers="${..workers}", mapper=None
    ),
    # `names` is a registered set to validate on, in place of data.val_split.
    test=L(build_detection_test_loader)(
        dataset=L(get_detection_dataset_dicts)(names=None, filter_empty=False),
        mapper=None,
        num_workers=0,
    ),
    evaluator=None,  # a DatasetEvaluator, to run beside each validation
)

train = dict(
    output_dir=None,
    # The length of the run is the first of these three that is set.
    max_iter=None,
    epochs=None,
    base_iter=None,  # the steps for 200 images; grows with the cube root of the image count
    init_checkpoint=None,  # a model file, or Detectron2's .pth or .pkl, to start from
    backbone_weights=None,  # "specknet/start", or ImageNet's: a name on huggingface.co or a file
    seed=0,
    device="auto",
    mixed_precision=True,  # where the hardware has it natively
    amp=dict(enabled="${..mixed_precision}"),
    cuda_graph=True,  # on a GPU, run each step as one graph, if the model allows that
    accumulate=1,  # forward passes that share one batch
    clip_grad_norm=None,
    average_share=None,  # average the weights over about this share of the steps so far
    validations=4,
    eval_period=None,  # steps between validations, in place of their number; 0: only at the end
    threshold=None,  # every class's least score, if there is no validation to choose it
    # The threshold that the detector usually needs, or a lazy call for it, as in `data.fit`. A
    # small validation moves it only a little. None: any validation decides, and else it is 0.5.
    expected_threshold=None,
    label_checks=[],  # the steps after which the model is asked for objects that have no label
    checkpoint_minutes=5.0,
    log_period=20,
)
