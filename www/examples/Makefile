# Rebuilds the example binaries from their sources: `make -C www/examples`. Needs clang and lld.
CLANG ?= clang-19
COMPILE = $(CLANG) -ffreestanding -nostdlib -fuse-ld=lld -fno-stack-protector -fno-asynchronous-unwind-tables \
	-fno-ident -Werror -Winitializer-overrides $< -o $@
ELF = -static -Wl,--build-id=none,-z,noseparate-code
PE = -shared -Wl,-noentry,-brepro,-noimplib

all: branch.bin loop.bin nested.bin flattened.bin mba.bin crackme.bin

branch.bin: branch.c vm.h
	$(COMPILE) -O1 --target=x86_64-linux-gnu $(ELF),-e,withdraw
loop.bin: loop.c vm.h
	$(COMPILE) -O1 --target=x86_64-windows-msvc $(PE),-export:power
nested.bin: nested.c vm.h
	$(COMPILE) -O1 --target=x86_64-linux-gnu $(ELF),-e,gcd
flattened.bin: flattened.c
	$(COMPILE) -O0 --target=i686-windows-msvc $(PE),-export:parse_number
mba.bin: mba.c vm.h
	$(COMPILE) -O1 --target=i686-linux-gnu -fno-pic $(ELF),-e,mix
# A whole program, so it is linked with the system's C library.
crackme.bin: crackme.c vm.h
	$(CLANG) -O1 -fuse-ld=lld -fno-ident -Werror -Winitializer-overrides -Wl,--build-id=none $< -o $@
