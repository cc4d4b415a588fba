"""Compares the forms that the recipes draw with those that the schemas have.

A form is an operator's newest version, an optional input or output, an attribute at other than its
default, or a value of an enum.
"""

import warnings
from contextlib import suppress

import onnx
from onnx import helper

from random_graphs import generate
from random_graphs.builder import Builder
from random_graphs.case import split_name
from random_graphs.oracle import Invalid
from random_graphs.recipes import contributed, legacy, newest
from random_graphs.schemas import find_schema, is_standard
from random_graphs.stand_ins import full_name

MOST_DRAWS = 2000  # of one recipe
SEARCHING_DRAWS = 300  # of every recipe, while some operator has not come up
CURVES = """Affine Elu HardSigmoid LeakyRelu Relu ScaledTanh Sigmoid Softplus Softsign Tanh
    ThresholdedRelu"""
# Schemas give these only in prose. By attribute, or by operator and attribute.
ENUMS = {
    "activation_type": "gelu identity relu silu swiglu",
    "activations": CURVES,
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_LOWER SAME_UPPER VALID",
    "direction": "bidirectional forward reverse",
    "k_quant_type": "PER_CHANNEL PER_TENSOR",
    "keep_aspect_ratio_policy": "not_larger not_smaller stretch",
    "nearest_mode": "ceil floor round_prefer_ceil round_prefer_floor",
    "padding_mode": "border reflection zeros",
    "qk_matmul_output_mode": "0 1 2 3",
    "qk_output": "1 2",
    "reduction": "mean none sum",
    "round_mode": "down nearest up",
    "update_rule": "delta gated gated_delta linear",
    "v_quant_type": "PER_CHANNEL PER_TENSOR",
    "BitShift direction": "LEFT RIGHT",
    "CausalConvWithState activation": "none silu swish",
    "DepthToSpace mode": "CRD DCR",
    "DequantizePacked format": " ".join(newest.FORMATS),
    "Einsum equation": "",
    "GridSample mode": "bicubic bilinear cubic linear nearest",
    "Pad mode": "constant edge reflect wrap",
    "Resize coordinate_transformation_mode": """align_corners asymmetric half_pixel
        half_pixel_symmetric pytorch_half_pixel tf_crop_and_resize tf_half_pixel_for_nn""",
    "Resize mode": "cubic linear nearest",
    "RoiAlign coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign mode": "avg max",
    "ScatterElements reduction": "add max mean min mul none",
    "ScatterND reduction": "add max mean min mul none",
    "SpaceToDepth mode": "CRD DCR",
    "TensorScatter mode": "circular linear",
    "TfIdfVectorizer mode": "IDF TF TFIDF",
    "Upsample mode": "linear nearest",
    "ms.CDist metric": "euclidean sqeuclidean",
    "ms.CausalConvWithState activation": "none silu swish",
    "ms.FusedConv activation": "Clip HardSigmoid LeakyRelu Relu Sigmoid Tanh",
    "ms.FusedGemm activation": " ".join(contributed.ACTIVATIONS),
    "ms.GatedDeltaNet beta_activation": "none sigmoid",
    "ms.GatedDeltaNet gate_activation": "kda none qwen sigmoid softplus",
    "ms.GatedRMSNorm activation": "sigmoid silu swish",
    "ms.GridSample mode": "bicubic bilinear nearest",
}


def default_of(attribute):
    data = attribute._default_value  # the one spelling that both packages have
    proto = onnx.AttributeProto.FromString(data)
    return helper.get_attribute_value(proto) if proto.type else None


def versions(domain, op_type):
    """Its schemas in the opsets that are drawn, the newest last."""
    opsets = range(min(generate.OPSETS), onnx.defs.onnx_opset_version() + 1)
    schemas = filter(None, (find_schema(domain, op_type, opset) for opset in opsets))
    return [x for x in schemas if not (is_standard(domain, op_type) and x.deprecated)]


def schema_forms(name):
    """Of an operator, with `ms.` for com.microsoft."""
    schemas = versions(*split_name(name))
    forms = {f"{name} version {schemas[-1].since_version}"}
    for schema in schemas:
        for kind, formals in (("input", schema.inputs), ("output", schema.outputs)):
            forms |= {f"{name} {kind} {x.name}" for x in formals if x.option.name == "Optional"}
        for key, attribute in schema.attributes.items():
            is_text = attribute.type.name in ("STRING", "STRINGS")
            values = ENUMS.get(f"{name} {key}", ENUMS.get(key, "?" * is_text))
            forms |= {f"{name} {key}={value}" for value in values.split()} or {f"{name} {key}"}
    return forms


def node_forms(proto, opset):
    name, schema = full_name(proto), find_schema(proto.domain, proto.op_type, opset)
    yield f"{name} version {schema.since_version}"
    for kind, formals in (("input", schema.inputs), ("output", schema.outputs)):
        pairs = zip(formals, getattr(proto, kind), strict=False)
        yield from (f"{name} {kind} {formal.name}" for formal, given in pairs if given)
    for attribute in proto.attribute:
        key, value = attribute.name, helper.get_attribute_value(attribute)
        if value != (default_of(schema.attributes[key]) or 0):
            yield f"{name} {key}"
        if f"{name} {key}" in ENUMS or key in ENUMS:
            for item in value if isinstance(value, list) else [value]:
                yield f"{name} {key}={item.decode() if isinstance(item, bytes) else item}"
        for inner in attribute.g.node:
            yield from node_forms(inner, opset)


def draw(recipe, seed):
    """The forms in one use of a recipe."""
    opsets = [opset for opset in generate.OPSETS if (opset < 11) == (recipe in legacy.RECIPES)]
    g = Builder(seed).begin(seed, generate.OPSETS if seed % 2 else opsets)
    g.refused_share = 0.3
    with suppress(Invalid), warnings.catch_warnings(action="ignore"):
        recipe(g)
    return {form for node in g.nodes for form in node_forms(node.proto, g.opset)}


def operators(forms):
    return {form.split()[0] for form in forms}


def missing_forms(wanted):
    """Those that no recipe draws. A recipe is used while one of its operators lacks a form."""
    families = (*generate.FAMILIES, legacy)
    recipes = dict.fromkeys(recipe for family in families for recipe in family.RECIPES)
    blocks = [block for block in dict.fromkeys(generate.BLOCKS) if block != generate.like_layers]
    owners = {}  # by operator: the recipes that have drawn a new form of it
    for seed in range(MOST_DRAWS):
        lacking = operators(wanted)
        chosen = {recipe for name in lacking for recipe in owners.get(name, ())}
        is_searching = seed < SEARCHING_DRAWS and not lacking <= owners.keys()
        for recipe in dict.fromkeys([*recipes, *blocks]):
            if recipe in chosen or (is_searching and (recipe in recipes or seed < 10)):
                forms = draw(recipe, seed)
                for name in operators(forms & wanted):
                    owners.setdefault(name, set()).add(recipe)
                wanted = wanted - forms
    return wanted
