# Writes OUTPUT, a source file that holds each of FILES, which lie under ROOT. Run with `cmake -P`.
set(text "#include \"support/embedded.h\"\n\nconst std::map<std::string_view, std::string_view>& tilefold::embedded_files() {\n")
string(APPEND text "  static const std::map<std::string_view, std::string_view> files = {\n")
foreach(path IN LISTS FILES)
  file(READ ${ROOT}/${path} contents)
  string(APPEND text "{\"${path}\", R\"embedded(${contents})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  };\n  return files;\n}\n")
