# The probe tests, for a host whose own kernel refuses BPF.
tests=(/lab/bin/probes-*)
KSTRACE_TEST_PROGRAMS=/lab/bin "${tests[0]}" --ignored --test-threads=1
