# libtasktrail, for other programs. The tasktrail program links the layers themselves, and needs neither form.
library_layers = [session_lib, archive_lib, audit_lib, mounts_lib, base_lib]

install_headers('tasktrail.h')

# It is never unloaded, since an abandoned lease handler's thread may still return into it.
library_shared = shared_library('tasktrail',
  link_whole: library_layers,
  dependencies: archive_dependencies,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'tasktrail.map', '-Wl,-z,nodelete'],
  link_depends: 'tasktrail.map',
  version: meson.project_version(),
  soversion: '0',
  install: true)

# An archive has no version script. So the layers become one object, whose other names are then made local.
library_joined = custom_target('library-joined', input: library_layers, output: 'joined.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', cc.get_id() == 'gcc' ? ['-flinker-output=nolto-rel'] : [],
            '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'])
library_object = custom_target('library-object', input: library_joined, output: 'tasktrail.o',
  command: [find_program('objcopy'), '--wildcard', '--keep-global-symbol=tt_*', '@INPUT@', '@OUTPUT@'])
static_library('tasktrail', library_object, install: true)

# Spelled out: given the target, Meson would also require the libraries that are only loaded on demand. And with
# Requires.private, even a user of the shared library would need the others' development packages.
import('pkgconfig').generate(
  name: 'tasktrail',
  description: 'Audited task sessions with a history archive',
  libraries: ['-L${libdir}', '-ltasktrail'],
  libraries_private: ['-lcrypto', '-ljansson', '-lsqlite3', '-lzstd', '-pthread', '-ldl', '-lm'])

# Listed so that the linter knows how it is compiled.
executable('try', '../../docs/examples/try.c', link_with: library_shared, build_by_default: false)
