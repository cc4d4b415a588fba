/* Picture files to tensors, and tensors to PNG files. */
#ifndef TENON_CLI_PICTURE_H
#define TENON_CLI_PICTURE_H

#include "bytes.h"
#include "options.h"

/* The picture upright, in the layout, size and type that `input` asks for. */
bool picture_to_tensor(Bytes file, const tenon_value_info *input, const PictureOptions *options,
                       tenon_tensor **tensor);

/* Whether the tensor is one picture of floats or uint8, with 1, 3 or 4 channels. */
bool tensor_is_picture(const tenon_tensor *tensor);

/* Undoes the options' normalisation and channel order. */
bool picture_encode_png(tenon_tensor *tensor, const PictureOptions *options, Bytes *file);

#endif
