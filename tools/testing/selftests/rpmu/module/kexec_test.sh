#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The next kernel must find the PMU idle. Start on the model's Intel CPU, with rpmu loaded. This
# comes last in its guest, for the next kernel reports the result to tools/vm/run and powers off.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

cd "$(mktemp -d)"
install -D -t bin /usr/bin/busybox
xz --decompress --stdout "$(modinfo -n msr)" >msr.ko
cat >init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
insmod msr.ko
exec >/dev/ttyS1 2>&1 3>/dev/ttyS2
stty raw <&1
stty raw <&3
status=0 test=0
# is_clear NAME MSR BITS
is_clear() {
	value=0x$(dd if=/dev/cpu/0/msr bs=8 count=1 iflag=skip_bytes skip=$(($2)) status=none |
		od -An -tx8 | tr -d ' ')
	[ $((value & $3)) = 0 ] || { status=1 && printf 'not '; }
	echo "ok $((++test)) after_kexec_$1_is_off # $value"
}
echo 1..4
is_clear the_watchdogs_counter 0x38d -1
is_clear the_last_general_counter 0x18d 0x400000
is_clear pebs 0x3f1 -1
is_clear the_lbr 0x14ce 1
echo "status $status" >&3
poweroff -f
END
chmod +x init
mkdir dev
find . | cpio --quiet --create --format=newc >/tmp/initramfs
# Without its own driver, the next kernel leaves the registers as it finds them.
exec "$here/kexec" "/usr/lib/modules/$(uname -r)/vmlinuz.unsigned" /tmp/initramfs \
	"$(</proc/cmdline) initcall_blacklist=init_hw_perf_events,bts_init,pt_init"
