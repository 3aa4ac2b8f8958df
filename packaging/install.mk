# `make install` and `make uninstall` honour PREFIX and DESTDIR. `make deb` builds a Debian package.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SONAME := libdescent.so.0
BUILD_PACKAGES += help2man

INSTALLED_FILES = $(PREFIX)/bin/descentd $(PREFIX)/share/man/man1/descentd.1 \
    $(PREFIX)/lib/systemd/system/descentd.service $(PREFIX)/include/descent.h \
    $(addprefix $(LIBDIR)/,$(SONAME) libdescent.so pkgconfig/descent.pc)
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' $(1)
install_text = $(call fill_in,$(1)) | install -D -m 644 /dev/stdin "$(DESTDIR)$(strip $(2))"

.PHONY: packages installable install uninstall deb
packages:
	@scripts/need-packages $(BUILD_PACKAGES)

installable: $(BUILD)/descentd $(BUILD)/$(SONAME) $(BUILD)/descentd.1

# GCC does not hide a VECTORIZED function, so the linker hides all that comes from the archive.
$(BUILD)/$(SONAME): $(BUILD)/core/public/descent.o $(BUILD)/libdescent.a
	$(LINK) -shared -Wl,-soname,$(SONAME),--no-undefined,--exclude-libs,ALL -o $@ $^ $(CORE_LIBS)

$(BUILD)/descentd.1: $(BUILD)/descentd packaging/descentd.h2m
	help2man --no-info --include packaging/descentd.h2m --output $@ $<

install: installable
	install -D $(BUILD)/descentd "$(DESTDIR)$(PREFIX)/bin/descentd"
	install -D -m 644 $(BUILD)/descentd.1 "$(DESTDIR)$(PREFIX)/share/man/man1/descentd.1"
	install -D -m 644 core/public/descent.h "$(DESTDIR)$(PREFIX)/include/descent.h"
	install -D -m 644 $(BUILD)/$(SONAME) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libdescent.so"
	$(call install_text,packaging/descent.pc.in,$(LIBDIR)/pkgconfig/descent.pc)
	$(call install_text,packaging/descentd.service.in,$(PREFIX)/lib/systemd/system/descentd.service)
	if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi

uninstall:
	$(RM) $(INSTALLED_FILES:%="$(DESTDIR)%")

# debhelper wants debian/ at the top of the tree, so it works on a copy.
deb: packages
	@scripts/need-packages build-essential debhelper
	$(RM) -r build/deb
	mkdir -p build/deb/source
	cp -r Makefile README.md CHANGELOG.md core docs packaging packaging/debian schema scripts \
	    server build/deb/source
	$(call fill_in,packaging/debian/changelog) > build/deb/source/debian/changelog
	cat /usr/share/doc/libjs-dygraphs/copyright >> build/deb/source/debian/copyright
	cd build/deb/source && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign
	@ls build/deb/*.deb
