// A crackme whose input lives in strings of a length that is not known.
#include <iostream>
#include <string>

static std::string mangled(std::string text) {
    std::string result;
    for (size_t i = 0; i < text.size(); i++) result += char(text[i] ^ 1);
    return result;
}

int main() {
    std::string name, word;
    std::cout << "name? " << std::flush;
    if (!std::getline(std::cin, name)) return 2;
    if (!(std::cin >> word)) return 3;
    std::cout << "hello, " + name << std::endl;
    if (word.size() < 3 || mangled(word.substr(1)) != "nj") return 1;
    std::cout << "yes" << std::endl;
}
