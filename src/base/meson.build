base_lib = static_library('base',
  files('attributes.c',
        'beneath.c', 'buffer.c', 'cache_file.c', 'cancel.c', 'capabilities.c', 'clock.c', 'database.c', 'database_error.c', 'database_query.c',
        'digest.c', 'encoding.c', 'error.c', 'fs.c', 'glob.c', 'json.c', 'lines.c', 'lock.c', 'new_file.c', 'path.c',
        'pool.c', 'process.c', 'progress.c', 'redact.c', 'remove.c', 'strlist.c', 'tasks.c', 'text.c', 'units.c', 'value.c'),
  include_directories: includes,
  dependencies: [threads, crypto, jansson, sqlite])
base = declare_dependency(link_with: base_lib, include_directories: includes,
                          dependencies: [threads, crypto, jansson, sqlite])

# Turns files into C data: `command: [embed, '@OUTPUT@', SYMBOL, '@INPUT@']`. See embedded.h.
embed = find_program('embed.py')
