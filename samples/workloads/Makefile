# SPDX-License-Identifier: GPL-2.0

OUTPUT ?= .
CFLAGS := -O2 -g -Wall -Wextra $(USERCFLAGS)
programs := $(OUTPUT)/cache-misses $(OUTPUT)/branches $(OUTPUT)/hot-pages $(OUTPUT)/hot-set

.PHONY: all install clean

all: $(programs)

$(OUTPUT)/%: %.c loops.S loops.h count.h pages.h
	$(CC) $(CFLAGS) -o $@ $< loops.S

install: all
	install -D -t $(INSTALL_PATH) $(programs)

clean:
	$(RM) $(programs)
