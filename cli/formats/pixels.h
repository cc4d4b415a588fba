/* Converts, turns, crops and resizes decoded pictures. */
#ifndef TENON_CLI_PIXELS_H
#define TENON_CLI_PIXELS_H

#include "exif.h"
#include "options.h"

enum { PIXEL_MAX = 255, RGB = 3 };

/* Rows from the top, with the channels of a pixel side by side. */
typedef struct Pixels {
    float *values; /* from 0 to PIXEL_MAX, or beyond in an HDR picture; released with free() */
    Extent extent;
    int channels;
} Pixels;

/* All black. */
Pixels pixels_create(Extent extent, int channels);

/* The number of values. */
size_t pixels_count(const Pixels *pixels);

/* Between grey, RGB and RGBA. */
void pixels_set_channels(Pixels *pixels, int channels);

void pixels_turn_upright(Pixels *pixels, Orientation turn);

/* Bicubic and antialiased. With `crop`, it keeps the aspect and takes the centre. */
bool pixels_resize(Pixels *pixels, Extent extent, bool crop);

/* Whether the libraries, which count bytes in an int, can handle a picture of this size. */
bool pixels_check_size(int64_t width, int64_t height);

#endif
