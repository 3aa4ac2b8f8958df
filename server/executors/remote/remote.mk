BUILD_PACKAGES += libcurl4-gnutls-dev
SERVER_MODULES += libcurl
