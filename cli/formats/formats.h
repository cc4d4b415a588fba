/* The formats of picture files: how each is recognised and decoded. */
#ifndef TENON_CLI_FORMATS_H
#define TENON_CLI_FORMATS_H

#include "pixels.h"

#define PICTURE_FORMATS "PNG, JPEG, BMP, GIF, TGA, PSD, PNM, HDR or PIC"

bool is_picture_file(Bytes file);

/* TGA has no signature, so another kind of file may pass for one. */
bool is_tga(Bytes file);

/* The upright picture as grey, RGB or RGBA. It may change `file`, and the caller frees the pixels
 * even after a failure. */
bool picture_file_decode(Bytes file, int channels, Pixels *pixels);

#endif
