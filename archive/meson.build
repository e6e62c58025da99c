# libgit2 is loaded at run time, by the verbs that need it; only its headers are used here.
libgit2 = dependency('libgit2')
libgit2_version = libgit2.version().split('.')
libgit2_on_demand = declare_dependency(
  compile_args: '-DLIBGIT2_SONAME="libgit2.so.@0@.@1@"'.format(libgit2_version[0], libgit2_version[1]),
  dependencies: libgit2.partial_dependency(compile_args: true, includes: true))

# Likewise libarchive, whose <archive.h> this folder's own would hide if the folder were on the include path.
libarchive = declare_dependency(
  compile_args: '-DLIBARCHIVE_SONAME="libarchive.so.13"',
  dependencies: dependency('libarchive').partial_dependency(compile_args: true, includes: true))

archive_dependencies = [base, zstd, cc.find_library('dl', required: false)]
archive_lib = static_library('archive',
  files('alias.c', 'apply.c', 'archive.c', 'bundle.c', 'capture.c', 'capture_entry.c', 'collect.c', 'content.c', 'copy.c', 'diff.c',
        'extent.c', 'git_hash.c', 'graft.c', 'hard_links.c', 'index.c', 'layer.c', 'layer_view.c',
        'linked_files.c', 'mappings.c', 'merge.c', 'new_times.c', 'objects.c', 'overlay.c', 'pack.c', 'patch.c', 'recopy.c',
        'restore.c', 'scan.c', 'sparse.c', 'split.c', 'tree.c', 'walk.c', 'watcher.c', 'writer.c', 'zip.c'),
  files('image/layer.c', 'image/manifest.c', 'image/ref.c', 'image/rootfs.c', 'image/skopeo.c', 'image/source.c',
        'unpacker.c'),
  index_migrations,
  implicit_include_directories: false,
  dependencies: [archive_dependencies, libarchive, libgit2_on_demand])
archive = declare_dependency(link_with: archive_lib, dependencies: archive_dependencies)
