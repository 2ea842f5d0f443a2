/* Device code has no static initialisers. Without the host's, nothing keeps host code in the library. */
SECTIONS { /DISCARD/ : { *(.init_array .init_array.* .ctors .ctors.*) } } INSERT BEFORE .text;
