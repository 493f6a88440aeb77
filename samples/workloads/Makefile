# SPDX-License-Identifier: GPL-2.0

OUTPUT ?= .
CFLAGS := -O2 -g -Wall -Wextra $(USERCFLAGS)
programs := $(addprefix $(OUTPUT)/,cache-misses branches hot-pages hot-set known-rates)

.PHONY: all install clean

all: $(programs)

$(OUTPUT)/%: %.c loops.S loops.h count.h pages.h
	$(CC) $(CFLAGS) -o $@ $< loops.S

install: all
	install -D -t $(INSTALL_PATH) $(programs)

clean:
	$(RM) $(programs)
