// SPDX-License-Identifier: GPL-2.0
/* Tests the allocator's C API as it loads, and fails to load if that is wrong. Load it once. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/completion.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <rpmu/msr.h>

#include <asm/nmi.h>

#define NEAR		0x70000000
#define FAR		0xfffffff8
#define REGISTERS	8
#define THREADS		4
#define ROUNDS		5000

/* Calls @fn with a name and a list of ranges. */
#define CALL(fn, name, ...) \
	rpmu_msr_##fn(name, (struct rpmu_msr_range[]){ __VA_ARGS__ }, COUNT_ARGS(__VA_ARGS__) / 2)

#define EXPECT(want, call) expect(want, call, #call)

static atomic_t failures;

static void expect(int want, int got, const char *call)
{
	if (got == want)
		return;
	pr_err("%s gave %d, not %d\n", call, got, want);
	atomic_inc(&failures);
}

static void test_groups(void)
{
	EXPECT(-ENOENT, CALL(claim, "a", { NEAR, 1 }));
	EXPECT(-ENOENT, rpmu_msr_claim_group("a", "test"));
	EXPECT(-EINVAL, CALL(add_group, "test", { NEAR, 1 }, { FAR, 9 }));
	EXPECT(-EINVAL, CALL(add_group, "test", { NEAR, 0 }));
	EXPECT(-EINVAL, rpmu_msr_add_group("test", NULL, 1));
	EXPECT(-EINVAL, CALL(add_group, "two words", { NEAR, 1 }));
	EXPECT(-EEXIST, CALL(add_group, "test", { NEAR, 2 }, { NEAR + 1, 2 }));
	EXPECT(0, CALL(add_group, "test", { NEAR, REGISTERS }, { FAR, 8 }));
	EXPECT(-EEXIST, CALL(add_group, "test", { NEAR + 100, 1 }));
	EXPECT(-EEXIST, CALL(add_group, "other", { NEAR - 1, 2 }));
}

static void test_claims(void)
{
	EXPECT(-EINVAL, CALL(claim, NULL, { NEAR, 1 }));
	EXPECT(0, CALL(claim, "a", { U32_MAX, 1 }));
	EXPECT(-EBUSY, rpmu_msr_claim_group("b", "test"));
	EXPECT(-ENOENT, CALL(claim, "b", { NEAR, REGISTERS + 1 }));
	EXPECT(-EPERM, CALL(release, "b", { U32_MAX, 1 }));
	EXPECT(-EPERM, rpmu_msr_release_group("a", "test"));
	EXPECT(0, CALL(release, "a", { U32_MAX, 1 }));
	/* None of the failures has left anything behind. */
	EXPECT(0, rpmu_msr_claim_group("b", "test"));
	EXPECT(0, rpmu_msr_release_group("b", "test"));
}

static void test_legacy_reservations(void)
{
	u32 msr = boot_cpu_data.x86_vendor == X86_VENDOR_INTEL ? 0xc1 : 0xc0010004;

	EXPECT(0, CALL(claim, "a", { msr, 1 }));
	EXPECT(0, reserve_perfctr_nmi(msr));
	EXPECT(0, CALL(release, "a", { msr, 1 }));
	EXPECT(1, reserve_perfctr_nmi(msr));
	EXPECT(-EBUSY, CALL(claim, "a", { NEAR, 1 }, { msr, 1 }));
	release_perfctr_nmi(msr);
	EXPECT(-EPERM, CALL(release, "a", { NEAR, 1 }));
}

static atomic_t owners[REGISTERS], granted;
static struct completion done[THREADS];

static int contend(void *data)
{
	unsigned long thread = (unsigned long)data;
	const char owner[] = { 'a' + thread, 0 };
	struct rnd_state random;

	prandom_seed_state(&random, thread + 1);
	for (int round = 0; round < ROUNDS; round++) {
		u32 first = prandom_u32_state(&random) % (REGISTERS - 2);
		int error = CALL(claim, owner, { NEAR + first, 3 });

		if (error) {
			EXPECT(-EBUSY, error);
			schedule();
			continue;
		}
		for (u32 i = first; i < first + 3; i++)
			EXPECT(1, atomic_inc_return(&owners[i]));
		schedule();
		for (u32 i = first; i < first + 3; i++)
			atomic_dec(&owners[i]);
		EXPECT(0, CALL(release, owner, { NEAR + first, 3 }));
		atomic_inc(&granted);
	}
	kthread_complete_and_exit(&done[thread], 0);
}

static void test_contention(void)
{
	for (unsigned long thread = 0; thread < THREADS; thread++) {
		init_completion(&done[thread]);
		if (IS_ERR(kthread_run(contend, (void *)thread, KBUILD_MODNAME))) {
			atomic_inc(&failures);
			complete(&done[thread]);
		}
	}
	for (int thread = 0; thread < THREADS; thread++)
		wait_for_completion(&done[thread]);
	pr_info("%d of %d claims were granted\n", atomic_read(&granted), THREADS * ROUNDS);
	EXPECT(true, in_range(atomic_read(&granted), ROUNDS / 2, (THREADS - 1) * ROUNDS));
}

static int __init rpmu_msr_test_init(void)
{
	test_groups();
	test_claims();
	test_legacy_reservations();
	test_contention();
	return atomic_read(&failures) ? -EINVAL : 0;
}
module_init(rpmu_msr_test_init);

static void __exit rpmu_msr_test_exit(void)
{
}
module_exit(rpmu_msr_test_exit);

MODULE_DESCRIPTION("Tests of rpmu's register allocator, from C");
MODULE_LICENSE("GPL");
