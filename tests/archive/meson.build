archive_fixture = static_library('archive_fixture', 'fixture.c', 'random_tree.c', dependencies: [archive, cmocka])

# test_faults.c stands between the archive and these functions.
wrapped = {'faults': ['-Wl,--wrap=fdatasync', '-Wl,--wrap=fs_list']}

foreach name : ['capture', 'faults', 'objects', 'properties', 'recopy', 'restore', 'split', 'trees', 'watcher']
  test('archive/' + name,
       executable('test_' + name, 'test_' + name + '.c',
                  link_with: archive_fixture, link_args: wrapped.get(name, []), dependencies: [archive, cmocka]),
       timeout: 300)
endforeach
