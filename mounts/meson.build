subdir('guest')

mounts_lib = static_library('mounts',
  files('broker.c', 'builder.c', 'bwrap.c', 'cgroup.c', 'diagnose.c', 'direct.c', 'etc_watch.c',
        'fingerprint.c', 'guest/channel.c', 'keeper.c', 'layout.c', 'limit_set.c', 'mask.c', 'program_file.c',
        'repair.c', 'request.c', 'sandbox.c', 'spare.c', 'spool.c', 'streams.c', 'view.c'),
  guest_client, guest_programs, keeper_programs,
  dependencies: base)
mounts = declare_dependency(link_with: mounts_lib, dependencies: base)
