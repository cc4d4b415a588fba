/* What the tool reads of a JPEG file itself, around the decoder. */
#ifndef TENON_CLI_JPEG_H
#define TENON_CLI_JPEG_H

#include "bytes.h"

bool is_jpeg(Bytes file);

/* The EXIF block; empty if there is none. */
Bytes jpeg_exif(Bytes file);

/* What a valid file has that stb_image cannot decode, or NULL. */
const char *jpeg_variant(Bytes file);

/* Refuses a Huffman table of more than 256 codes, with which stb_image 2.27 overruns its arrays. */
bool jpeg_check(Bytes file);

#endif
