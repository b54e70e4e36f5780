/* Declares the generators that run at build time. Each writes one whole file to `out`. */
#pragma once

#include <stdio.h>

void man_page_write(FILE *out);
void completion_write_bash(FILE *out);
void completion_write_zsh(FILE *out);
