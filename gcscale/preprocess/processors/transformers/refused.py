"""What is refused by name. The proof alone could miss a step that only some images take."""

# Each reason, and the models that it holds for.
REASONS = {
    "it cuts an image into tiles": """
        Cohere2Vision DeepseekOcr2 GraniteDocling Idefics3 Lfm2Vl Llama4 LlavaNext LlavaOnevision MiniCPMOcr
        MiniCPMV4_6 Mllama Molmo2 PerceptionLM Phi4Multimodal SmolVLM Step3p7 UltraVBert UnlimitedOcr""",
    "it resizes twice": "DeepseekVLHybrid Donut",
    "it crops by what the image shows": "Nougat PPFormulaNet",
    "it normalises each image by its own statistics": "Kosmos2_5 Pix2Struct",
    "it takes pairs of images, and turns them gray": "EfficientLoFTR LightGlue SuperGlue",
    "it needs more than images": "VitMatte VitPose",
    "it pads by mirroring": "Swin2SR ZoeDepth",
    "it blurs before it resizes": "Owlv2",
    "it replaces colours by their clusters": "ImageGPT",
    "it returns the images that it was given": "UVDoc",
    "it sizes every image by the widest of the batch": "PPOCRV5ServerRec PPOCRV6SmallRec",
    "no size rule gives its grid of patches": "Glm5Next GlmImage Inkling Inkling2 MuseGlimmer",
}

# Attributes that turn on a step which gcscale lacks, perhaps only for images unlike any probe.
SWITCHES = {
    "apply_ocr": "reads text",
    "do_align_long_axis": "turns images",
    "do_grayscale": "turns images gray",
    **dict.fromkeys(
        ("crop_to_patches", "do_image_splitting", "do_pan_and_scan", "do_split_image", "split_image"),
        "cuts an image into tiles",
    ),
}
