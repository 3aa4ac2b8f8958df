# ONNX files are written through C code that protoc-c generates from ONNX's own definition.

BUILD_PACKAGES += libonnx-dev libprotobuf-c-dev protobuf-c-compiler
SERVER_MODULES += libprotobuf-c
ONNX_PROTO ?= /usr/include/onnx/onnx.proto

GENERATED += $(BUILD)/onnx.pb-c.h
SERVER_OBJECTS += $(BUILD)/onnx.pb-c.o

$(BUILD)/%.pb-c.c $(BUILD)/%.pb-c.h: $(dir $(ONNX_PROTO))%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/onnx.pb-c.o: $(BUILD)/onnx.pb-c.c
	$(COMPILE) -w -c -o $@ $<
